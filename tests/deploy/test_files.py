"""Everything in deploy/ that can be checked with no container engine."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from airmend.cli.run import run
from airmend.cli.sink import postgres

DEPLOY = Path(__file__).parents[2] / "deploy"


def find(program):
    return shutil.which(program, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))


def check(program, *arguments, given=None):
    if not (found := find(program)):
        pytest.skip(f"{program} is not on PATH")
    done = subprocess.run([found, *arguments], input=given, cwd=DEPLOY, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "command",
    [
        "promtool check config prometheus/prometheus.yml",
        "promtool check rules --lint-fatal prometheus/rules.yml",
        "promtool test rules prometheus/rules.test.yml",
        "amtool check-config alertmanager/alertmanager.yml",
        "amtool config routes test --config.file=alertmanager/alertmanager.yml "
        "--verify.receivers=on-call severity=critical",
        "amtool config routes test --config.file=alertmanager/alertmanager.yml "
        "--verify.receivers=air-quality alertname=AirmendAirQuality severity=warning team=air-quality",
        "hadolint Dockerfile",
    ],
)
def test_the_validator_passes(command):
    check(*command.split())


def test_compose_is_valid_and_publishes_on_loopback_only():
    compose = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
    name = compose.pop("name")  # Compose 1, which Debian 12 has, takes it only as an option
    check("docker-compose", "--project-name", name, "--file", "-", "config", "--quiet", given=yaml.safe_dump(compose))
    services = compose["services"].values()
    assert {port.split(":")[0] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    sources = {volume.split(":")[0] for service in services for volume in service.get("volumes", [])}
    mounted = sources - compose["volumes"].keys()
    assert mounted and all((DEPLOY / path).exists() for path in mounted)


def test_the_manifests_build_and_fit_the_kubernetes_schemas(tmp_path):
    built = tmp_path / "airmend.yaml"
    built.write_text(check(*(["kustomize", "build"] if find("kustomize") else ["kubectl", "kustomize"]), "kubernetes"))
    assert check("kubernetes-validate", "--strict", built).count(" passed ") == 4


def test_every_variable_is_a_setting_of_the_worker_or_the_sink():
    files = "Dockerfile", "compose.yaml", "kubernetes/airmend.yaml", "kubernetes/kustomization.yaml"
    used = {name for file in files for name in re.findall(r"AIRMEND_\w+", (DEPLOY / file).read_text())}
    assert used and used <= {
        option.envvar for option in run.params + postgres.params if isinstance(option, click.Option)
    }


def test_compiled_code_has_a_folder_of_its_own_that_stays_writable_in_a_read_only_container():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    (folder,), (user,) = re.findall(r"NUMBA_CACHE_DIR=(\S+)", dockerfile), re.findall(r"USER (\d+)", dockerfile)
    assert f"-o {user} -g {user} -m 700 {folder}\n" in dockerfile
    assert f':{folder}"' in (DEPLOY / "compose.yaml").read_text()
    assert f"mountPath: {folder}}}" in (DEPLOY / "kubernetes" / "airmend.yaml").read_text()


def test_each_rule_has_a_runbook_and_a_firing_and_a_quiet_case():
    groups, tests = (
        yaml.safe_load((DEPLOY / "prometheus" / name).read_text()) for name in ("rules.yml", "rules.test.yml")
    )
    cases = [case for test in tests["tests"] for case in test["promql_expr_test"]]
    for rule in (rule for group in groups["groups"] for rule in group["rules"]):
        assert rule["for"] and rule["labels"]["severity"] and rule["annotations"].keys() == {"description", "runbook"}
        outcomes = {"exp_samples" in case for case in cases if f'"{rule["alert"]}"' in case["expr"]}
        assert outcomes == {True, False}, rule["alert"]
