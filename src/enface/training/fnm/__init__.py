"""The Face Normalization Model of Qian, Deng and Hu (CVPR 2019)."""
