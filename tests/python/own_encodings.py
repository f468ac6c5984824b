"""Encodings of a user's own, at the top level of a module so that spawned workers find them."""

import numpy as np

from mdsio.base.format.mds.encodings import Encoding


class Half(Encoding):
    def encode(self, obj):
        self._validate(obj, np.ndarray)
        return obj.tobytes()

    def decode(self, data):
        return np.frombuffer(data, np.float16)


class Tokens(Encoding):
    """Takes the name uint32, whose values have a fixed size."""

    def encode(self, obj):
        return np.asarray(obj, np.uint32).tobytes()

    def decode(self, data):
        return np.frombuffer(data, np.uint32)


class Point(Encoding):
    size = 8

    def encode(self, obj):
        return np.array(obj, np.int32).tobytes()

    def decode(self, data):
        return tuple(np.frombuffer(data, np.int32).tolist())


class Text(Encoding):
    """Takes options, as in "text:utf-16"."""

    def __init__(self, codec="ascii"):
        self.codec = codec

    @classmethod
    def from_str(cls, text):
        return cls(text)

    def encode(self, obj):
        return obj.encode(self.codec)

    def decode(self, data):
        return data.decode(self.codec)
