"""Output files: `plan_outputs` validates them before any work, `stage_outputs` publishes them."""
