"""The Kubernetes, Compose and Prometheus files, each checked offline by its own tool."""

import re
import shutil
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from support.commands import output_of
from support.daemon import BUILD, ROOT

TOOLS = Path(sys.executable).parent


def missing(name):
    """peers-env.sh installs these tools wherever it has micromamba."""
    (pytest.fail if shutil.which("micromamba") else pytest.skip)(f"needs {name}")


def tool(name):
    return shutil.which(name, path=TOOLS) or shutil.which(name) or missing(name)


def with_tokens(folder, tmp_path):
    copy = shutil.copytree(ROOT / "deploy" / folder, tmp_path / "deploy" / folder)
    (copy / "tokens").write_text("secret\n")
    return copy


def test_the_kustomize_base_builds_valid_resources(tmp_path):
    built = output_of(tool("kustomize"), "build", with_tokens("kubernetes", tmp_path))
    resources = {resource["kind"]: resource for resource in yaml.safe_load_all(built)}
    assert len(resources) == 5
    for resource in resources.values():
        kubernetes_validate.validate(resource, "1.33", strict=True)
    pod = resources["Deployment"]["spec"]["template"]
    assert resources["Service"]["spec"]["selector"] == pod["metadata"]["labels"]
    secret = pod["spec"]["volumes"][0]["secret"]["secretName"]
    assert secret == resources["Secret"]["metadata"]["name"]
    version = output_of(BUILD / "convd", "--version").split()[1]
    assert pod["spec"]["containers"][0]["image"] == f"convd:{version}"


def test_the_compose_file_is_valid(tmp_path):
    file = with_tokens("container", tmp_path) / "compose.yaml"
    resolved = yaml.safe_load(output_of(tool("docker-compose"), "-f", file, "config"))
    assert resolved["services"]["convd"]["read_only"]


def test_every_setting_that_deploy_names_is_a_flag():
    flags = re.findall(r"^  --([a-z-]+)", output_of(BUILD / "convd", "--help"), re.M)
    files = [path for path in (ROOT / "deploy").glob("*/*") if path.is_file()]
    named = {name for path in files for name in re.findall(r"CONVD_([A-Z_]+)", path.read_text())}
    assert named and named <= {flag.upper().replace("-", "_") for flag in flags}


def test_the_alerts_fire_on_metrics_that_exist(daemon):
    rules = ROOT / "deploy/prometheus/alerts.yml"
    output_of("promtool", "check", "rules", rules)
    output_of("promtool", "test", "rules", Path(__file__).parent / "alerts_test.yml")
    served = set(re.findall(r"^convd_\w+", daemon.get("/metrics").body.decode(), re.M))
    assert set(re.findall(r"convd_\w+", rules.read_text())) <= served
