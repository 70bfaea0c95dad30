"""Makes seeds of the tests' samples, each as one line of JSON: seeds.py CORPUS"""

import json
import sys
from pathlib import Path

TESTS = Path(__file__).parent.parent / "tests"
SAMPLES = TESTS / "engine/samples"


def main(corpus: Path) -> None:
    ledgers = [
        json.loads(path.read_text()) for path in sorted(SAMPLES.glob("ledger-*.content.json"))
    ]
    ledgers += [
        json.loads(line)[1] for line in (SAMPLES / "ledger-3.jsonl").read_text().splitlines()
    ]
    backup = json.loads((TESTS / "local/backup-1.json").read_text())
    backups = [backup, backup | {"resource": json.loads((SAMPLES / "cluster-v1.json").read_text())}]
    for target, samples in [("ledger", ledgers), ("backup", backups)]:
        (corpus / target).mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(samples):
            (corpus / target / f"sample-{number}").write_text(
                json.dumps(sample, separators=(",", ":"))
            )
    # A backup may have been turned into YAML.
    fields = "".join(f"{name}: &{name} {json.dumps(value)}\n" for name, value in backup.items())
    (corpus / "backup/sample-yaml").write_text(
        f"---\n{fields}more:\n  - *kind # again\n  - !!str |\n    text\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
