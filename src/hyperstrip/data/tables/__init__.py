"""Tables: their files, their header, the types of their columns, and their features.

Libraries guess these silently and at times wrongly. Here each guess is either safe, or
reported, or refused with the option that settles it.
"""
