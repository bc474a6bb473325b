"""The lossless encoding of a block of logits. docs/archive.md#storage-format describes it."""

from farm.store.codec.blocks import CodecError, Encoded, decode, digest, encode

__all__ = ["CodecError", "Encoded", "decode", "digest", "encode"]
