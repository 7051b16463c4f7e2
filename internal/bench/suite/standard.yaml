# The prompts of Suite, all model-written. Results pair by a prompt's name and
# place, so add new ones at the end and leave these as they are.

- name: code_python
  kind: code
  prompt: |-
    Write a Python function that merges overlapping date ranges, with type hints, a docstring and three unit tests.

- name: review_python
  kind: code_review
  prompt: |-
    Review this code for bugs, security problems and style. Explain each finding.

    import os, sqlite3, time

    cache = {}

    def get_user(db, name, fields=[]):
        if name in cache:
            return cache[name]
        fields.append("id")
        con = sqlite3.connect(db)
        row = con.execute("select " + ",".join(fields) + " from users where name = '%s'" % name).fetchone()
        cache[name] = row
        return row

    def export(db, names, path):
        out = open(path, "w")
        for i in range(1, len(names)):
            try:
                user = get_user(db, names[i], ["email"])
                out.write(user[0] + "," + user[1] + "\n")
            except:
                time.sleep(1)
        os.system("gzip " + path)
        return True

- name: math_tank
  kind: math
  prompt: |-
    One pipe fills a tank in 6 hours and another in 9. A drain empties it in 12. With all three open, how long does the empty tank take to fill? Work step by step.

- name: summarize_council
  kind: summarize
  prompt: |-
    Summarize in one paragraph: The council met on Tuesday about the old ferry pier, closed since a storm in March. Engineers found rot in a third of the piles and put repair at 2.1 million, against 3.4 million for a new concrete pier. Shop owners said that summer trade had halved and asked for the quicker repair. The harbour master warned that timber would need work again in ten years. Members voted seven to four to seek a grant for the new pier, and to rent a floating dock meanwhile.

- name: translate_french
  kind: translate
  prompt: |-
    Translate into French: The train was late again, so we walked along the canal and found a small bakery that was still open. The owner gave us the last two rolls and told us which bridge to cross.

- name: qa_planets
  kind: factual_qa
  prompt: |-
    What are the eight planets in order from the Sun, and how long is a year on each?

- name: explain_tides
  kind: explain
  prompt: |-
    Explain why there are two high tides a day, to someone who has studied no physics.

- name: creative_story
  kind: creative
  prompt: |-
    Write a short story about a night-shift baker who starts finding notes inside the flour sacks.

- name: extract_order
  kind: extract
  prompt: |-
    Extract every item as JSON, with name, quantity and unit_price: We ordered 12 oak shelves at 18.50 each, 48 steel brackets at 2.25, 3 tins of varnish at 14.00 and 200 brass screws at 0.08.

- name: chat_weekend
  kind: chat
  prompt: |-
    Hi! I finally have a free weekend and no idea what to do with it. What would you suggest?

- name: code_cpp
  kind: code
  prompt: |-
    Implement a fixed-capacity ring buffer in C++ as a class template, with push, pop and an iterator.

- name: review_go
  kind: code_review
  prompt: |-
    Review this Go function and say what could go wrong in production.

    func fetchAll(urls []string) map[string]int {
    	sizes := map[string]int{}
    	for _, u := range urls {
    		go func() {
    			resp, _ := http.Get(u)
    			body, _ := io.ReadAll(resp.Body)
    			sizes[u] = len(body)
    		}()
    	}
    	time.Sleep(time.Second)
    	return sizes
    }

- name: math_dice
  kind: math
  prompt: |-
    Three fair dice are rolled. What is the probability that their sum is at least 15? Show each step.

- name: summarize_outage
  kind: summarize
  prompt: |-
    Summarize this incident for a manager, as five bullet points: At 09:12 a deploy lowered the database connection limit from 200 to 20. Checkout began timing out at 09:20 as traffic rose. The alert went to a retired pager rota, so nobody responded until a customer called at 09:47. A rollback at 10:05 restored service. About 1,900 orders failed, and 60 cards were charged twice by retries.

- name: translate_english
  kind: translate
  prompt: |-
    Translate into English: Bitte trennen Sie das Gerät vor der Reinigung vom Strom. Der Filter sollte einmal im Monat mit warmem Wasser gespült werden und muss vollständig trocknen, bevor Sie ihn wieder einsetzen.

- name: qa_canal
  kind: factual_qa
  prompt: |-
    When was the Panama Canal built, who built it, and how long is it?

- name: explain_keys
  kind: explain
  prompt: |-
    Explain how public-key encryption lets two strangers share a secret over an open network.

- name: creative_poem
  kind: creative
  prompt: |-
    Write a poem of four stanzas about a town seen from the last bus home.

- name: extract_people
  kind: extract
  prompt: |-
    Extract the people into a CSV table with name, role and city: Mara Ilic, a surveyor in Split, met the architect Tomas Reyes from Quito. Their report went to Aiko Mori, an engineer in Sendai, and to Ben Oduya, a planner in Kisumu.

- name: chat_job
  kind: chat
  prompt: |-
    I start a new job on Monday and I'm a bit nervous. Any advice for the first week?

- name: code_sql
  kind: code
  prompt: |-
    Write a SQL query that lists each customer's three largest orders of last year, then the Go function that runs it and scans the rows.

- name: review_c
  kind: code_review
  prompt: |-
    Find the bugs in this C code, and rank them by severity.

    char *join(const char *dir, const char *name) {
        char *path = malloc(strlen(dir) + strlen(name));
        strcpy(path, dir);
        if (dir[strlen(dir)] != '/') strcat(path, "/");
        strcat(path, name);
        printf(path);
        return path;
    }

- name: math_series
  kind: math
  prompt: |-
    Prove by induction that the sum of the first n cubes is the square of the sum of the first n integers.

- name: summarize_study
  kind: summarize
  prompt: |-
    Give the main points of this abstract in plain words: We followed 412 urban hives for three seasons. Colonies within 500 metres of unmown verges stored 18% more honey and survived winter more often than those near lawns. Mite load did not differ. The effect vanished in the wettest year, which suggests that forage limits colonies only in dry summers.

- name: translate_japanese
  kind: translate
  prompt: |-
    Translate into Japanese: Thank you for your order. One item is out of stock and will ship next week at no extra cost. If you would prefer a refund, reply to this message by Friday.

- name: qa_gases
  kind: factual_qa
  prompt: |-
    Which elements are the noble gases, and who discovered each of them?

- name: explain_rates
  kind: explain
  prompt: |-
    Explain how raising interest rates lowers inflation, and why it takes so long.

- name: creative_scene
  kind: creative
  prompt: |-
    Write a comic scene in which two garden statues argue about which of them the pigeons prefer.

- name: extract_log
  kind: extract
  prompt: |-
    Extract the time, level and message of each log line as a JSON array:
    08:01:12 INFO worker started
    08:01:40 WARN queue at 90 percent
    08:02:03 ERROR write failed: disk full
    08:02:09 INFO retry succeeded

- name: chat_cat
  kind: chat
  prompt: |-
    My cat has decided that my keyboard is her bed. How was your day?

- name: edit_inventory
  kind: code_edit
  prompt: |-
    ```python
    class Inventory:
        def __init__(self):
            self.stock = {}

        def receive(self, sku, amount):
            if amount <= 0:
                raise ValueError("amount must be positive")
            self.stock[sku] = self.stock.get(sku, 0) + amount

        def ship(self, sku, amount):
            available = self.stock.get(sku, 0)
            if amount > available:
                raise LookupError(f"only {available} of {sku} left")
            self.stock[sku] = available - amount

        def running_low(self, threshold=5):
            return sorted(sku for sku, left in self.stock.items() if left < threshold)
    ```

    Rename the method `ship` to `dispatch`. Reply with the whole file and nothing else.

- name: tool_calendar
  kind: tool_call
  system: |-
    You manage a calendar with one tool:
    create_event(title, date, start, end, room, attendees, agenda)
    Attendees and agenda are lists. Answer only with JSON: {"name": ..., "arguments": {...}}
  prompt: |-
    Book "Spring catalogue planning" on 14 March from 09:30 to 11:00 in the Birch room. Invite priya@example.com, jonas@example.com and wen@example.com. The agenda: go over last season's returns, choose the cover photograph, agree on the printer's deadline, and divide up the proofreading.

- name: edit_debounce
  kind: code_edit
  prompt: |-
    ```javascript
    export function debounce(callback, waitMs = 250) {
      let timer = null;
      let lastArgs = [];

      function fire() {
        timer = null;
        callback(...lastArgs);
      }

      function debounced(...args) {
        lastArgs = args;
        clearTimeout(timer);
        timer = setTimeout(fire, waitMs);
      }

      debounced.cancel = () => {
        clearTimeout(timer);
        lastArgs = [];
      };

      debounced.isPending = () => timer !== null;

      return debounced;
    }
    ```

    Change the default wait to 400. Output only the complete updated code.

- name: tool_ticket
  kind: tool_call
  system: |-
    File bugs by calling open_ticket, which takes summary, component, severity, steps (an array), expected and actual. Your entire reply is one JSON object with the keys "tool" and "input".
  prompt: |-
    Major problem in the photo uploader. Sign in on a tablet, pick more than twenty pictures, rotate the screen while the progress bar is moving, then press Done. All the pictures should appear in the album in their original order. Instead the last few are missing and the first one shows up twice.

- name: edit_semaphore
  kind: code_edit
  prompt: |-
    ```go
    package limit

    import "context"

    // Gate lets a fixed number of callers in at once.
    type Gate struct {
    	tickets chan struct{}
    }

    func NewGate(width int) *Gate {
    	return &Gate{tickets: make(chan struct{}, width)}
    }

    func (g *Gate) Enter(ctx context.Context) error {
    	select {
    	case g.tickets <- struct{}{}:
    		return nil
    	case <-ctx.Done():
    		return ctx.Err()
    	}
    }

    func (g *Gate) Leave() {
    	<-g.tickets
    }
    ```

    Rewrite this file with `Leave` renamed to `Exit`. Give all of it, without any explanation.

- name: tool_flight
  kind: tool_call
  system: |-
    A travel agent's functions: search_flights(route) and reserve(flight, departs, fare, passengers, meal, note). Each passenger has a full_name and a birth_date. Respond with a JSON function call, never with prose.
  earlier:
    - Get Ines Carvalho (born 1984-06-02) and Rui Carvalho (born 2015-11-19) on the cheapest Lisbon to Oslo flight. Vegetarian meals, and note that they need to sit together near the front.
    - '{"function": "search_flights", "route": "LIS-OSL"}'
  prompt: |-
    search_flights returned: [{"flight": "XA764", "departs": "08:25", "fare": 212}, {"flight": "XB1787", "departs": "13:50", "fare": 148}]
    Now call reserve.
