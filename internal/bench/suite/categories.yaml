# LongSuite's further prompts of each category, all model-written.

- name: code_lru
  kind: code
  prompt: |-
    Build a least-recently-used cache in Java on a doubly linked list and a hash map, with get and put in constant time.

- name: code_csv_rust
  kind: code
  prompt: |-
    In Rust, parse one line of CSV into fields, handling quotes and escaped quotes, and return a Result.

- name: code_retry_ts
  kind: code
  prompt: |-
    I need a TypeScript helper that retries a promise with exponential backoff and jitter, and honours an AbortSignal.

- name: code_photos_bash
  kind: code
  prompt: |-
    Give me a Bash script that sorts photos into year and month folders by modification time, with a dry-run option.

- name: code_dijkstra
  kind: code
  prompt: |-
    Code Dijkstra's shortest paths in Python using heapq, and reconstruct the route to a chosen vertex.

- name: code_middleware
  kind: code
  prompt: |-
    Show HTTP middleware for Go that logs each request's method, status and latency, and recovers from panics.

- name: code_trie_c
  kind: code
  prompt: |-
    Program a trie in plain C, supporting insertion, prefix search and freeing all its memory.

- name: code_kanban
  kind: code
  prompt: |-
    Make a Vue component for a to-do board with three columns, where buttons move a task left or right.

- name: code_pricing
  kind: code
  prompt: |-
    Produce HTML and CSS for a pricing page with three tiers side by side that stack on a phone.

- name: code_bowling
  kind: code
  prompt: |-
    Score a game of ten-pin bowling in Ruby, strikes and spares included, and add RSpec examples.

- name: code_watcher
  kind: code
  prompt: |-
    Create a C# console program that watches a directory and prints a line whenever a file is added, renamed or deleted.

- name: code_trigger
  kind: code
  prompt: |-
    Draft a PostgreSQL trigger that copies the old and new values into an audit table whenever a salary changes.

- name: code_life
  kind: code
  prompt: |-
    Conway's Game of Life on a canvas, in vanilla JavaScript, wrapping at the edges: let's see the code.

- name: code_rpn
  kind: code
  prompt: |-
    Using Kotlin, evaluate expressions in reverse Polish notation, with sealed classes for tokens and helpful errors.

- name: code_workflow
  kind: code
  prompt: |-
    Set up a GitHub Actions workflow that lints, tests on Linux and Windows, caches dependencies and publishes on tags.

- name: review_js
  kind: code_review
  prompt: |-
    What would you flag in this pull request? Give reasons.

    async function saveAll(notes) {
      var saved = 0;
      notes.forEach(async (note) => {
        await fetch('/api/notes?text=' + note.text, { method: 'POST' });
        saved++;
      });
      document.querySelector('#status').innerHTML = saved + ' saved for ' + location.hash;
      if (saved = notes.length) return 'ok';
    }

- name: review_java
  kind: code_review
  prompt: |-
    Critique this class, paying attention to thread safety and resource leaks.

    class Visits {
        static SimpleDateFormat day = new SimpleDateFormat("YYYY-mm-dd");
        static HashMap<String, Integer> hits = new HashMap<>();
        void record(String page) throws Exception {
            if (page == "/") page = "home";
            hits.put(page, hits.get(page) + 1);
            new FileWriter("visits.log").write(day.format(new Date()) + page);
        }
    }

- name: review_shell
  kind: code_review
  prompt: |-
    A colleague wants to run this from cron as root. Go through the risks one by one.

    cd $SCRATCH
    for f in `ls *.tmp`; do
      cat $f | grep -v DEBUG > $f
      chmod 777 $f
    done
    if [ $1 == purge ]; then rm -r $SCRATCH/*; fi

- name: review_sql
  kind: code_review
  prompt: |-
    Assess this query's correctness and speed, and suggest improvements.

    SELECT DISTINCT *
    FROM patients p, appointments a
    WHERE YEAR(a.booked_for) = 2023
      AND p.phone LIKE '%555%'
      AND a.cancelled_by != NULL
       OR p.id NOT IN (SELECT patient FROM invoices)
    ORDER BY RAND();

- name: math_fence
  kind: math
  prompt: |-
    A farmer has 120 metres of fencing for a rectangular pen against a barn wall. Derive the dimensions that enclose the most ground.

- name: math_integral
  kind: math
  prompt: |-
    Integrate x squared times e to the minus x from zero to infinity, by parts, writing out the working.

- name: math_tickets
  kind: math
  prompt: |-
    A theatre sold 340 seats for 5,260 pounds, adults paying 19 and children 9. Set up simultaneous equations, solve them and check the answer.

- name: math_eigen
  kind: math
  prompt: |-
    Find the eigenvalues and eigenvectors of the matrix [[4, 1], [2, 3]], justifying every line.

- name: summarize_voicemail
  kind: summarize
  prompt: |-
    Boil this voicemail down to who must do what, and by when: Hello, it's Greta from the choir. The church has double-booked us, so the concert moves to the school gym on the 19th. Could you ring the piano tuner before Wednesday? Anselm is reprinting the posters but needs the new wording tonight. We also have to borrow eighty chairs, and the caretaker only answers in the mornings. Oh, and tenors rehearse half an hour early.

- name: summarize_reviews
  kind: summarize
  prompt: |-
    Condense these guest comments into an overview of strengths and weaknesses. "Spotless room, but the lift rattled all night." "Breakfast was generous and the staff found us a babysitter." "Parking costs nearly as much as the bed." "Lovely roof terrace; shame it shuts at nine." "Wi-Fi kept dropping on the fourth floor." "Two minutes from the tram, would stay again."

- name: summarize_lease
  kind: summarize
  prompt: |-
    Recap this clause for a tenant in everyday language: The lessee may terminate upon sixty days' written notice after the first anniversary of commencement, provided no arrears are outstanding. Alterations, including painting, require prior consent, not to be unreasonably withheld. The deposit shall be returned within twenty-one days of surrender, less deductions for damage exceeding fair wear and tear, itemised in writing.

- name: summarize_earnings
  kind: summarize
  prompt: |-
    Write an executive digest of this update: Quarterly revenue at the kayak maker rose 11% to 48 million, led by inflatable models in Scandinavia. Margins slipped two points because resin and freight grew dearer. The Polish factory opens in autumn, half a year behind schedule. Rental partnerships doubled, while direct web sales were flat. The board kept its forecast, but suspended share buybacks until debt falls.

- name: translate_spanish
  kind: translate
  prompt: |-
    Put this into Spanish: Our swimming pool will be closed for retiling during the first fortnight of October. Members may use the leisure centre across the park by showing their card at reception. Children's lessons continue on Saturdays, although they begin an hour later than usual. We apologise for the noise, and hope you will enjoy the warmer showers afterwards.

- name: translate_german
  kind: translate
  prompt: |-
    How would this read in German? Grandfather kept bees behind the barn and never wore gloves. He claimed they recognised his whistling. When he fell ill, my aunt took over the hives, reading from his notebook with a torch. That year the honey tasted of lime blossom, and she sold every jar before Christmas.

- name: translate_from_italian
  kind: translate
  prompt: |-
    Render in English: Tritate finemente la cipolla e fatela appassire nel burro. Unite il riso, lasciatelo tostare per due minuti e sfumate con il vino bianco. Aggiungete il brodo caldo un mestolo alla volta, mescolando spesso. A fine cottura spegnete il fuoco, incorporate il formaggio grattugiato e lasciate riposare prima di servire nei piatti caldi.

- name: translate_portuguese
  kind: translate
  prompt: |-
    I need a Portuguese version of this notice: Hikers must register at the ranger's hut before noon. Fires are forbidden above the tree line, and all rubbish has to be carried out. Streams can rise suddenly after thunderstorms, so never camp on a gravel bank. If fog comes down, stay on the marked trail and wait.

- name: qa_rivers
  kind: factual_qa
  prompt: |-
    Name the longest river on each continent, with its source, its mouth and the countries it crosses.

- name: qa_apollo
  kind: factual_qa
  prompt: |-
    Who walked on the Moon, on which missions, and where did each crew land?

- name: qa_vitamins
  kind: factual_qa
  prompt: |-
    List the B vitamins, the foods richest in them, and the disease that a lack of each causes.

- name: qa_wives
  kind: factual_qa
  prompt: |-
    Who were Henry VIII's six wives, when did he marry them, and what became of them?

- name: explain_vaccines
  kind: explain
  prompt: |-
    How does a vaccine teach the immune system to recognise a virus, and why are boosters sometimes needed?

- name: explain_fridge
  kind: explain
  prompt: |-
    Help me understand how a refrigerator moves heat from a cold place to a warm one.

- name: explain_dns
  kind: explain
  prompt: |-
    Walk me through what DNS does between typing a web address and the page starting to load.

- name: explain_minor_key
  kind: explain
  prompt: |-
    Why does music in a minor key tend to sound sad? Cover both acoustics and culture.

- name: creative_letter
  kind: creative
  prompt: |-
    Compose a resignation letter from a dragon who is tired of guarding treasure.

- name: creative_shanty
  kind: creative
  prompt: |-
    Make up a sea shanty, with three verses and a chorus, for the crew of a cargo ship bound for Neptune.

- name: creative_noir
  kind: creative
  prompt: |-
    Begin a detective novel set in a ski resort during a snowless winter. First person, dry humour.

- name: creative_fable
  kind: creative
  prompt: |-
    Invent a bedtime fable in which a hedgehog borrows the wind and forgets to return it.

- name: extract_trains
  kind: extract
  prompt: |-
    Turn this into a Markdown table of service, origin, destination, departure and platform: The Coastal leaves Aberlyn for Port Sorrel at 06:42 from platform 2. The Highlander runs from Dunmarrow to Kilbrae at 07:15, platform 5. The Owl goes from Westhaven to Thornby at 23:30 off platform 1, and the Meadow from Elmstead to Foxcombe at 12:05, platform 4.

- name: extract_medicines
  kind: extract
  prompt: |-
    Pull out drug, dose, frequency and purpose as YAML: She takes metformin 500 mg twice daily for diabetes, ramipril 5 mg each morning for blood pressure, atorvastatin 20 mg at bedtime for cholesterol, and two puffs of salbutamol as required for wheezing.

- name: extract_flat
  kind: extract
  prompt: |-
    Fill a JSON record (district, floor, bedrooms, area, rent, deposit, heating, pets, amenities, available_from) from this advert: Sunny third-floor two-bedroom in Old Wharf, 68 square metres, 1,150 monthly plus 2,300 down. Underfloor heating, balcony, dishwasher, cycle shed. Cats welcome. Free from 1 August.

- name: extract_matches
  kind: extract
  prompt: |-
    Convert the results to XML, one element per match with teams, goals and crowd: Redwick beat Ashby Rovers 3-1 before 4,210 fans. Calder Town drew 0-0 with Penhale, watched by 1,875. Stoke Ferrers lost 2-4 to Marlow Vale in front of 3,002.

- name: chat_running
  kind: chat
  prompt: |-
    Just got back from my first ever five kilometre run and I'm weirdly proud. How do I keep the habit going?

- name: chat_neighbour
  kind: chat
  prompt: |-
    Ugh, the man upstairs has taken up the trombone. I like him, though. What would you say to him in my place?

- name: chat_dinner
  kind: chat
  prompt: |-
    Evening! Friends are coming round tomorrow and I can barely cook. Talk me out of panicking?

- name: chat_era
  kind: chat
  prompt: |-
    Random thought over coffee: if you could spend a month in any century, which would you pick, and why?
