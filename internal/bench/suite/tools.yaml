# LongSuite's further tool calls, all model-written. The tools are described in the
# system message, since not every engine or chat template takes a "tools" field.
# "earlier" holds the turns before the prompt: the user's, then the assistant's.

- name: tool_email
  kind: tool_call
  system: |-
    To send mail, write {"action": "send_email", "to": [...], "cc": [...], "subject": "...", "body": "..."} and no other text. Compose the body in full.
  prompt: |-
    Tell landlord@example.org, copying marta@example.org, that the boiler in flat 6 has been losing pressure since Sunday, that we have topped it up three times, that there is now a damp patch under the pipes, and that someone will be home on Thursday or Friday afternoon to let a plumber in.

- name: tool_write_file
  kind: tool_call
  system: |-
    You are a coding agent. Available: write_file(path, contents, commit_message). Emit exactly one invocation, encoded as JSON under "call" and "params".
  prompt: |-
    Create docs/releasing.md with a numbered checklist: freeze the main branch, update the changelog, run the slow integration suite, tag the commit, build signed packages for all three platforms, upload them to the mirror, and announce the release on the mailing list.

- name: tool_groceries
  kind: tool_call
  system: |-
    The shopping app accepts {"op": "add_to_list", "items": [{"product": ..., "how_much": ..., "aisle": ...}]}. Turn what the customer says into that JSON. Don't chat.
  prompt: |-
    I need two litres of oat milk, a kilo of red lentils, six ripe tomatoes, a jar of tahini, some fresh coriander, a large bag of frozen peas and one bottle of washing-up liquid.

- name: tool_refund
  kind: tool_call
  system: |-
    Support desk commands: find_purchase(reference), issue_refund(reference, articles, total, method, reason, message_to_customer). Every turn of yours is a JSON command.
  earlier:
    - Purchase K-58213 arrived with the teapot cracked and both cups chipped. The tray is fine. Please pay back the broken things.
    - '{"command": "find_purchase", "reference": "K-58213"}'
  prompt: |-
    Lookup result: {"paid_by": "gift card", "articles": [{"code": "TP-1", "what": "stoneware teapot", "cost": 34}, {"code": "CU-2", "what": "pair of cups", "cost": 18}, {"code": "TR-9", "what": "bamboo tray", "cost": 15}]}
    Go on with issue_refund.

- name: tool_lights
  kind: tool_call
  system: |-
    This house is controlled through set_scene. Its JSON has "scene", "starts_at" and "devices", an array in which each entry gives "location", "device" and "setting". Produce that JSON alone.
  prompt: |-
    Make a scene called Film Night for 20:15. Dim the lounge lamp to ten percent, close the lounge blinds, turn the hallway light off, put the thermostat at 21 degrees, mute the doorbell and lock the back door.

- name: tool_query
  kind: tool_call
  system: |-
    An analyst's helpers are describe_table(table) and run_sql(statement, purpose, row_limit). Request one by writing JSON with a "helper" property plus its parameters.
  earlier:
    - Which docking stations had the longest average bike rides on weekdays in July, counting only those with over 200 departures?
    - '{"helper": "describe_table", "table": "rides"}'
  prompt: |-
    Columns of rides: ride_no bigint, origin_dock text, destination_dock text, unlocked_at timestamp, locked_at timestamp, rider_plan text.
    Proceed to run_sql.

- name: tool_invoice
  kind: tool_call
  system: |-
    Bookkeeping API, method draft_invoice. Fields: client, currency, payable_within_days, entries (each with work, hours, rate), footer. Format the request as JSON; explanations are not allowed.
  prompt: |-
    Bill Fennel & Rook Bakery in euros, thirty days to pay: logo sketches, 6 hours at 70; menu layout, 9 hours at 65; shop window lettering, 4 hours at 80; and a photo shoot, 3 hours at 95. At the bottom, thank them for the cinnamon buns.

- name: tool_alert
  kind: tool_call
  system: |-
    On-call automation. read_metrics(service) fetches numbers. page_engineer(service, urgency, headline, evidence, suggested_actions) wakes somebody; its last two parameters are lists of sentences. Speak in JSON only.
  earlier:
    - Thumbnails are loading slowly. Look into it and escalate if necessary.
    - '{"use": "read_metrics", "service": "thumbnailer"}'
  prompt: |-
    Metrics: latency p99 8.4 s (normally 0.3), memory 97% on four of five replicas, 31 restarts this hour, backlog 52,000 images and growing, last rollout 40 minutes ago.
    Use page_engineer next, filling in urgency, headline, evidence and suggested_actions.

- name: tool_route
  kind: tool_call
  system: |-
    Dispatchers plan deliveries via plan_route, whose JSON payload holds "driver", "depot" and "stops". A stop consists of "street", "parcels" and "window". Output the payload with no surrounding words.
  prompt: |-
    Oksana leaves from the Eastgate depot. She has three boxes for 18 Tanner's Row before ten, one for 240 Millpond Avenue between ten and noon, five for the clinic on Larch Street over lunch, two for 7 Quarry Lane after three, and one for Saltmarsh Farm by six. Write the JSON for plan_route.

- name: tool_flashcards
  kind: tool_call
  system: |-
    Study aid. Invoke make_deck like so: {"invoke": "make_deck", "deck": "...", "cards": [{"front": "...", "back": "..."}]}. Anything that isn't JSON will be rejected.
  prompt: |-
    Invoke make_deck, in JSON, for six cards on the parts of a cell: nucleus, mitochondrion, ribosome, membrane, vacuole and chloroplast, each with a sentence on what it does.

- name: tool_pull_request
  kind: tool_call
  system: |-
    Repository actions: git_log(branch); open_pull_request(head, base, title, description, reviewers, labels). State the action you take as a JSON value, and end your turn.
  earlier:
    - Propose merging offline-maps into develop. Ask Dmitri and Folake to look at it, and describe every commit.
    - '{"do": "git_log", "branch": "offline-maps"}'
  prompt: |-
    a41f Store downloaded regions in SQLite
    9c07 Evict the least recently viewed region when space runs out
    e5b2 Show a banner while the phone has no signal
    77d0 Resume interrupted downloads after a reboot
    That is the log. Continue with open_pull_request.
