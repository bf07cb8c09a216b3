"""What the API answers with. These become its OpenAPI description."""

from typing import Literal

from pydantic import BaseModel, Field


class FoundFace(BaseModel):
    box: list[float] = Field(description="x1, y1, x2, y2 in the upright photo")
    landmarks: list[list[float]] = Field(description="Five x, y pairs: the eyes, the nose tip, the mouth's corners")
    score: float
    yaw: float = Field(description="Estimated degrees; positive when the nose points to the photo's right")


class Detected(BaseModel):
    faces: list[FoundFace]


class Embedded(FoundFace):
    embedding: list[float] = Field(description="A unit vector; compare two by their dot product")


class NormalizedFace(FoundFace):
    portrait: str = Field(description="A 224 x 224 PNG, in base64")
    crop: str = Field(description="The aligned face as a JPEG, in base64")


class Normalized(BaseModel):
    faces: list[NormalizedFace]


class Verified(BaseModel):
    match: bool
    score: float
    threshold: float
    far: float


class Nearest(BaseModel):
    name: str
    score: float


class NamedFace(BaseModel):
    box: list[float]
    name: str | None = Field(description="null when nobody passes the threshold")
    score: float | None
    threshold: float | None
    candidates: list[Nearest]


class Identified(BaseModel):
    faces: list[NamedFace]


class Person(BaseModel):
    name: str
    photos: int


class Enrolled(BaseModel):
    path: str
    name: str
    status: Literal["added", "known", "skipped", "failed"]
    reason: str | None


class Problem(BaseModel):
    detail: str
