from hypermargin.boosting.rounds import Booster, Candidate, run_boosting


class ScriptedBooster(Booster):
    def __init__(self, *rounds):
        self.rounds, self.accepted, self.retries = list(rounds), [], 1

    def propose_candidates(self, win_counts):
        errors = self.rounds.pop(0) if self.rounds else {}
        return [Candidate(name, error) for name, error in errors.items()]

    def compute_weight(self, winner):
        return 1 - winner.error if winner.error < 0.5 else None

    def accept_winner(self, winner, weight):
        self.accepted.append(winner.name)

    def prepare_retry(self, winner):
        self.retries -= 1
        return self.retries >= 0


def test_tied_learners_alternate():
    booster = ScriptedBooster(*[{"a": 0.1, "b": 0.1, "c": 0.2}] * 9)
    assert (
        [entry["learner"] for entry in run_boosting(booster, 5)]
        == booster.accepted
        == list("ababa")
    )


def test_failed_rounds_are_retried_until_booster_stops():
    booster = ScriptedBooster({"a": 0.6}, {"a": 0.5, "b": 0.25}, {"a": 0.7}, {"a": 0.1})
    assert run_boosting(booster, 9) == [{"learner": "b", "error": 0.25, "weight": 0.75}]
