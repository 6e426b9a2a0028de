"""Events of every format are read as they are."""

PLAIN_BODY = "body"  # the attribute in which format 1 kept a body, uncompressed
