"""Byte-addressed memory with 64-bit addresses."""

from collections.abc import Callable

_ADDRESS_MASK = (1 << 64) - 1


def list_addresses(start_address: int, size: int) -> list[int]:
    return [start_address + offset & _ADDRESS_MASK for offset in range(size)]


class Memory:
    """`fill` maps an address to its uninitialized byte. Without `fill`, loading such a byte raises `KeyError`."""

    def __init__(self, fill: Callable[[int], int] | None = None) -> None:
        self.bytes: dict[int, int] = {}
        self.fill = fill

    def load_integer(self, address: int, size: int) -> int:
        stored_bytes, fill = self.bytes, self.fill
        data = [
            fill(byte_address) if fill and byte_address not in stored_bytes else stored_bytes[byte_address]
            for byte_address in list_addresses(address, size)
        ]
        return int.from_bytes(data, "little")

    def store_integer(self, address: int, size: int, value: int) -> None:
        self.bytes.update(zip(list_addresses(address, size), value.to_bytes(size, "little"), strict=True))


def create_random_fill(seed: int) -> Callable[[int], int]:
    """Return a fill function whose pseudorandom bytes depend only on `seed` and the address."""

    def generate_byte(address: int) -> int:
        mixed = (address + seed) * 0x9E3779B97F4A7C15 & _ADDRESS_MASK
        return (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 >> 56 & 255

    return generate_byte
