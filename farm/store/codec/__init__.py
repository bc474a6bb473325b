"""The lossless encoding of a block of logits. README.md in this folder describes it."""

from farm.store.codec.blocks import CodecError, Encoded, decode, digest, encode

__all__ = ["CodecError", "Encoded", "decode", "digest", "encode"]
