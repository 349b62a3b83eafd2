"""Needs the wheel with its extras `pandas` and `nvrtc`, and no GPU."""

import contextlib
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import fgpu
import numpy as np

REPOSITORY = Path(__file__).parents[3]
COMMAND = Path(sys.executable).with_name("fgpu")
SCENARIO = f"""
name = "s"
workload.va.elements = 65536
policy.mine = {{ command = ['{sys.executable}', "mine.py"], mechanism = "sm", limit_ns = 0 }}

[[scenario]]
name = "007"
device = "gtx1080"
duration = "5 ms"
policies = ["mine"]
tenant = [
    {{ name = "NA", workload = "va", deadline = "1 ms" }},
    {{ workload = "va" }},
]
"""
POLICY = """
import fgpu, numpy

class Mine(fgpu.Policy):
    def plan(self, view):
        print("this is no answer")
        if self.runtime(0, alone={"sms": range(3)}).mean_ns > view.params.limit_ns:
            raise fgpu.Infeasible(f"{view.tenants[0].name} is too slow")
        return [{"sms": range(3)}, {"sms": numpy.arange(3, len(view.device.sm_sides))}]

Mine().main()
"""


class Installed(unittest.TestCase):
    def setUp(self):
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))

    def test_quickstart_runs_and_loads_with_its_types(self):
        results = fgpu.run("quickstart")
        self.assertEqual(results.folder, Path("results/quickstart-sim"))
        worst = results.variation.groupby("mechanism").variation_pct.max()
        self.assertLess(worst["sm-color"], worst["mps-qos"] / 5)
        cells = fgpu.load(results.folder)["cells"]
        types = cells.dtypes[["workload", "samples", "mean_us", "sampled", "retries"]]
        self.assertEqual(list(types), ["string", "Int64", "Float64", "boolean", "Int64"])
        self.assertTrue(cells.retries.isna().all())

    def test_a_policy_plans_or_refuses_and_names_stay_text(self):
        Path("-s.toml").write_text(SCENARIO)
        Path("mine.py").write_text(POLICY)
        Path("t.json").write_text("[0, 1, 2, 9]")
        trace = {"file": Path("t.json"), "unit": "ms"}
        results = fgpu.run(
            "-s.toml",
            out=Path("a b"),
            set={"scenario.duration": "3 ms", "scenario.tenant.NA.arrivals": trace},
            axes={"policy.mine.limit_ns": np.array([1, 10**6])},
        )
        self.assertEqual(list(results.policies["policy.mine.limit_ns"]), [1, 10**6])
        self.assertEqual(results.policies.refusal[0], "no plan: NA is too slow")
        first = results.tenants.iloc[0]
        self.assertEqual(
            list(first[["scenario", "tenant", "sms", "jobs"]]), ["007", "NA", "0-2", 3]
        )

    def test_a_tuning_and_a_run_of_format_1_load(self):
        subprocess.run([COMMAND, "tune", "serving", "--out", "t"], check=True, capture_output=True)
        self.assertEqual(fgpu.load("t").capacity.chosen.sum(), 1)
        kept = REPOSITORY / "experiments/tests/cli/format-1/whole"
        lengths = {len(file.read_text().splitlines()) - 1 for file in kept.glob("*.csv")}
        self.assertEqual({len(table) for table in fgpu.load(kept).values()}, lengths)

    def test_errors_name_their_cause(self):
        for cause, call in {
            "^unknown manifest `quikstart`": lambda: fgpu.run("quikstart"),
            "run.json": lambda: fgpu.load("."),
            # The library has loaded, and says this.
            "no-socket": lambda: fgpu.join(socket="no-socket"),
        }.items():
            with self.subTest(cause), self.assertRaisesRegex(fgpu.Error, cause):
                call()

    def test_values_that_no_manifest_has_are_refused(self):
        for options in [{"set": {"name": None}}, {"axes": {"seed": "12"}}]:
            with self.subTest(options), self.assertRaises(TypeError):
                fgpu.run("quickstart", **options)

    def test_nvrtc_is_found_beside_it(self):
        words = [COMMAND, "ptx", "h100-halves", "--workload", "va"]
        done = subprocess.run(words, check=False, capture_output=True, text=True, env={})
        self.assertIn(".entry", done.stdout, done.stderr)


if __name__ == "__main__":
    unittest.main()
