"""Reads a JSON list of texts, and prints them with what Presidio's pattern recognisers find replaced."""
import json
import sys

import tldextract
from presidio_analyzer import predefined_recognizers as known

# The e-mail recogniser would otherwise download the list of public suffixes.
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)

NAMES = ["Email", "CreditCard", "Iban", "UsSsn", "Ip", "Phone"]
recognisers = [getattr(known, f"{name}Recognizer")() for name in NAMES]


def redact(text):
    characters = list(text)
    for recogniser in recognisers:
        for found in recogniser.analyze(text, recogniser.supported_entities, None):
            characters[found.start : found.end] = "*" * (found.end - found.start)
    return "".join(characters)


json.dump([redact(text) for text in json.load(sys.stdin)], sys.stdout)
