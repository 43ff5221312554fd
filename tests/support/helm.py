"""The real helm, with a home of its own, and no cluster unless it is given one."""

import json
import os
import subprocess

import yaml

from capz_bastion.install.manifests import NAME, NAMESPACE
from tests.generated import ROOT
from tests.support import tools

CHART = ROOT / "templates/chart"


class Helm:
    def __init__(self, home, version=tools.HELMS[-1], kubeconfig=os.devnull):
        self.program, self.major = tools.helm(version), int(version[0])
        self.env = {"HOME": str(home), "KUBECONFIG": str(kubeconfig)}

    def attempt(self, *arguments, values=None):
        command = [self.program, *arguments, *(["--values", "-"] if values else [])]
        options = {"capture_output": True, "text": True, "timeout": 240}
        return subprocess.run(command, env=self.env, input=json.dumps(values), **options)

    def __call__(self, *arguments, values=None):
        done = self.attempt(*arguments, values=values)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    def render(self, values=None, namespace=NAMESPACE, chart=CHART):
        text = self("template", NAME, chart, "--namespace", namespace, values=values)
        return [obj for obj in yaml.load_all(text, yaml.CSafeLoader) if obj]


def only(kind, objects):
    [found] = (obj for obj in objects if obj["kind"] == kind)
    return found


def pod_of(objects):
    return only("Deployment", objects)["spec"]["template"]["spec"]
