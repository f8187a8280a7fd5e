"""The first bytes by which a capture is known."""

PCAP_TICK_SECONDS = {0xA1B2C3D4: 1e-6, 0xA1B23C4D: 1e-9}
GZIP = b"\x1f\x8b\x08"
PCAPNG_SECTION = b"\n\r\r\n"
PCAPNG_BYTE_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}


def is_capture(head: bytes) -> bool:
    """Whether these first bytes (four are enough) are those of pcap or pcapng, or of gzip, which only they may use."""
    magic = head[:4]
    numbers = int.from_bytes(magic, "big"), int.from_bytes(magic, "little")
    return magic.startswith((PCAPNG_SECTION, GZIP)) or any(number in PCAP_TICK_SECONDS for number in numbers)
