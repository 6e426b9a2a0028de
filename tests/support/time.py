from datetime import timedelta


class VirtualClock:
    def __init__(self, start):
        self.moment = start

    def now(self):
        return self.moment

    def advance(self, seconds=0, **span):
        self.moment += max(timedelta(seconds=seconds, **span), timedelta(0))
