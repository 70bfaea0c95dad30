"""The README's first example, the service tutorial, and the manifests of tutorials and tasks."""

import re
import shutil

import pytest
import yaml
from harness.processes import ROOT
from local.harness import run_to_end
from local.walkthrough import Reader, read_steps
from waiting import wait_for

PAGES = sorted([*ROOT.glob("docs/tutorials/*.md"), *ROOT.glob("docs/tasks/*.md")])
MANIFESTS = [
    pytest.param(step.text, id=page.stem)
    for page in PAGES
    for step in read_steps(page.read_text())
    if step.language == "yaml"
]


def test_the_readme_shows_the_file_that_it_runs_and_an_edit_moves_two_shards(start):
    def greetings():
        return re.findall(r"\[shard (\d)\] hello from (hello-\d)", run.output())

    manifest, commands, *_ = read_steps((ROOT / "README.md").read_text())
    (file,) = re.findall(r"elastic-cluster local (\S+)", commands.text)
    assert (ROOT / file).read_text() == manifest.text

    run = start(manifest.text)
    run.settled(workers=2)
    wait_for(lambda: len(dict(greetings())) == 4)
    run.save(manifest.text.replace("replicas: 2", "replicas: 4"))

    wait_for(lambda: len(set(dict(greetings()).values())) == 4)
    assert len([it for it in greetings() if it[1] in ("hello-2", "hello-3")]) == 2
    assert run.stop() == 0


@pytest.mark.skipif(not shutil.which("curl"), reason="the tutorial needs curl")
def test_the_service_tutorial_shows_what_its_reader_sees(tmp_path):
    reader = Reader(tmp_path)

    reader.follow((ROOT / "docs/tutorials/service.md").read_text())

    assert "[shard 2] starting" in reader.log.read_text()


@pytest.mark.parametrize("text", MANIFESTS)
def test_a_manifest_of_a_tutorial_or_a_task_is_valid(text, tmp_path):
    cluster = yaml.safe_load(text)
    # `local` refuses these, so tests/api has the API server check them in examples/migrating.
    for field in ("serviceName", "volumeClaimTemplates"):
        cluster["spec"].pop(field, None)
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(cluster))

    result = run_to_end("--check", tmp_path / "cluster.yaml")

    assert result.returncode == 0, result.stderr
