# Our profiles.
version: 1
owner:   "Zoë"   # an unknown key

common: &common
    SPEC_TYPE: draft-mtp
    SPEC_DRAFT_N_MAX: 2

profiles:

# The usual one.
-   id: a
    status: "available_unbenchmarked"   # for now
    command_env: *common
    measured:     # on the small GPU
        draft-acceptance:     # unknown yet
        watts: 300

        acceptance_by_position:
        - 0.9   # a guess
        - 0.8
    evidence: {}

# The bare one.
-   id: b
    notes: |
        Two lines,
          as written.

-   measured: ~
    id: c
    evidence:
    # nothing yet

# The end.
