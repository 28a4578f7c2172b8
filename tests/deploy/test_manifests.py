"""The Kubernetes, Compose and Prometheus files, each checked offline by its own tool."""

import re
import shutil
import sys
from pathlib import Path

import kubernetes_validate
import numpy as np
import pytest
import yaml
from support import wire
from support.commands import output_of
from support.daemon import BUILD, ROOT
from support.traffic import metrics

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


CLAIM_OVERLAY = """
resources: [../kubernetes]
patches:
  - target: {kind: Deployment, name: convd}
    patch: |
      - op: replace
        path: /spec/template/spec/volumes/1
        value: {name: bundles, persistentVolumeClaim: {claimName: convd}}
"""


def pod_of(folder):
    resources = yaml.safe_load_all(output_of(tool("kustomize"), "build", folder))
    deployment = next(each for each in resources if each["kind"] == "Deployment")
    kubernetes_validate.validate(deployment, "1.33", strict=True)
    return deployment["spec"]["template"]["spec"]


def test_the_store_is_read_only_until_a_claim_takes_its_place(tmp_path):
    base = with_tokens("kubernetes", tmp_path)
    assert "configMap" in pod_of(base)["volumes"][1]
    (overlay := base.parent / "overlay").mkdir()
    (overlay / "kustomization.yaml").write_text(CLAIM_OVERLAY)
    pod = pod_of(overlay)
    assert pod["volumes"][1] == {"name": "bundles", "persistentVolumeClaim": {"claimName": "convd"}}
    assert {"name": "bundles", "mountPath": "/data"} in pod["containers"][0]["volumeMounts"]


def test_a_pod_has_minutes_to_load_its_bundles(tmp_path, daemon):
    probe = pod_of(with_tokens("kubernetes", tmp_path))["containers"][0]["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] >= 300
    assert daemon.get(probe["httpGet"]["path"]).status == 200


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


@pytest.mark.parametrize(
    ("alert", "method", "path", "status"),
    [
        ("ConvdStoreFull", "PUT", "/v1/bundles/new", 507),
        ("ConvdStoreFull", "POST", "/v1/ops/relu?input=large/w", 507),
        ("ConvdInternalErrors", "DELETE", "/v1/bundles/folder", 500),
    ],
)
def test_an_alert_fires_on_the_first_event(start_daemon, tmp_path, alert, method, path, status):
    """The series are what the daemon gave before and after it."""
    body = wire.pack({"w": np.zeros(1000, np.float32)})
    (tmp_path / "large.safetensors").write_bytes(body)
    (tmp_path / "folder.safetensors").mkdir()
    daemon = start_daemon("--data-dir", tmp_path, "--max-store", "4K")
    before = metrics(daemon)
    assert daemon.request(method, path, body if method == "PUT" else b"{}").status == status
    series = [
        {"series": f"convd_{name}", "values": f"{before.get(name, '_')} {value} {value}"}
        for name, value in metrics(daemon).items()
    ]
    firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})'
    checks = [
        {"expr": firing, "eval_time": "0m", "exp_samples": []},
        {"expr": firing, "eval_time": "2m", "exp_samples": [{"labels": "{}", "value": 1}]},
    ]
    suite = {
        "rule_files": [str(ROOT / "deploy/prometheus/alerts.yml")],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}],
    }
    (tmp_path / "suite.yml").write_text(yaml.safe_dump(suite))
    output_of("promtool", "test", "rules", tmp_path / "suite.yml")
