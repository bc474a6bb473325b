"""The lossless encoding of a block of logits. docs/storage-format.md describes it."""

from farm.store.codec.blocks import CodecError, Encoded, decode, digest, encode

__all__ = ["CodecError", "Encoded", "decode", "digest", "encode"]
