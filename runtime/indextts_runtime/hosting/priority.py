"""x"""

# A stage serves first the work whose caller will need it first, and a lead says how far off that is.
WHOLE_LEAD = 10.0  # Of `tts`, which no listener is waiting on between two words.
MAX_LEAD = 60.0  # So that any work is the most urgent in the end.
