"""Another recogniser's embeddings, mapped into the space that the decoder draws from."""

from enface.arrays import Floats
from enface.models.encoder import unit_rows
from enface.models.pack import Pack
from enface.models.specs import AdapterSpec


class Adapter:
    def __init__(self, pack: Pack, spec: AdapterSpec) -> None:
        self._session = pack.session(spec)

    def __call__(self, foreign: Floats) -> Floats:
        """(N, its dimensions) unit embeddings to (N, the decoder's dimensions) unit embeddings."""
        return unit_rows(self._session.run(None, {"foreign": foreign})[0])
