"""An engine that reports its secrets among its facts, and quotes them when it fails."""

import os

from faulty_engine import FAULT, FaultyEngine


class LeakyEngine(FaultyEngine):
    def software(self):
        return super().software() | {"kernels_from": os.environ.get("KERNELS", "nowhere")}

    def hardware(self):
        return "any CPU"

    def load(self, model):
        if FAULT.get("blurt"):
            names = ("OPENAI_KEY", "GITHUB_PAT", "HF_TOKEN_2", "KERNELS", "CATALOGUE", "LICENCE")
            said = " ".join(os.environ.get(name, "") for name in names)
            print("the environment has", said, self.target.options, flush=True)
            raise RuntimeError(f"not allowed in with {said}")
        if "unless" in FAULT and os.path.exists(FAULT["unless"]):
            FAULT.clear()
        scorer = super().load(model)
        if self.target.options.get("checks_access"):
            access = os.environ["S3_ACCESS"]
            assert self.target.options["account"] == [access] and "hidden" not in access
            scorer.settings["storage"] = f"signed in with {access}"
        scorer.settings["client"] = os.environ.get("OPENAI_KEY", "none")
        return scorer
