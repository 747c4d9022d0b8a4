"""MinHash farthest-first with datasketch and NumPy, carefully written, as the baseline for speed.

Usage: python baseline.py TRACES.jsonl PICKS. Prints what it picked and how long signing and selection took.
"""

import json
import re
import sys
import time

import numpy as np
from datasketch import MinHash

HASHES = 128
WORD = re.compile(r"\w+")


def read_requests(path):
    """Returns the trace id and last user message of each distinct conversation."""
    requests = {}
    with open(path, encoding="utf-8") as lines:
        for line in lines:
            for resource in json.loads(line)["resourceSpans"]:
                for scope in resource["scopeSpans"]:
                    for span in scope["spans"]:
                        values = {one["key"]: one["value"].get("stringValue") for one in span["attributes"]}
                        asked = values["gen_ai.input.messages"]
                        message = [one for one in json.loads(asked) if one["role"] == "user"][-1]
                        text = " ".join(part["content"] for part in message["parts"] if part["type"] == "text")
                        requests.setdefault((asked, values["gen_ai.output.messages"]), (span["traceId"], text))
    return list(requests.values())


def sign(texts):
    """The generator shares its permutations between texts and hashes a text's words in one batch."""
    words = ([word.encode() for word in set(WORD.findall(text.lower()))] for text in texts)
    return np.array([one.hashvalues for one in MinHash.generator(words, num_perm=HASHES)], dtype=np.uint32)


def farthest_first(signatures, count):
    distances = np.full(len(signatures), HASHES, dtype=np.uint8)
    picks = []
    for _ in range(count):
        picks.append(int(distances.argmax()))
        differing = (signatures != signatures[picks[-1]]).view(np.uint8).sum(axis=1, dtype=np.uint8)
        np.minimum(distances, differing, out=distances)
    return picks


def main():
    requests = read_requests(sys.argv[1])
    wall, cpu = time.perf_counter(), time.process_time()
    picks = farthest_first(sign(text for _, text in requests), int(sys.argv[2]))
    report = {
        "picks": [requests[pick][0] for pick in picks],
        "wallSeconds": time.perf_counter() - wall,
        "cpuSeconds": time.process_time() - cpu,
        "processCpuSeconds": time.process_time(),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
