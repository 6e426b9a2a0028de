"""What a processor does next. It is pure: news and the time go in, and instructions come out.

Read `scheduler.py` first. `news.py` and `instructions.py` are its vocabulary, and `tuning.py` has its numbers.
"""
