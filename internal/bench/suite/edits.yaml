# LongSuite's further edits of given code, all model-written. Each gives a file of
# 120 to 220 tokens, and asks for one small change in words of its own.

- name: edit_temperature
  kind: code_edit
  prompt: |-
    ```rust
    #[derive(Debug, Clone, Copy)]
    pub enum Reading {
        Celsius(f64),
        Fahrenheit(f64),
        Kelvin(f64),
    }

    impl Reading {
        pub fn to_celsius(self) -> f64 {
            match self {
                Reading::Celsius(degrees) => degrees,
                Reading::Fahrenheit(degrees) => (degrees - 32.0) / 1.8,
                Reading::Kelvin(degrees) => degrees - 273.15,
            }
        }

        pub fn is_freezing(self) -> bool {
            self.to_celsius() <= 0.0
        }
    }
    ```

    Rewrite the code above so that `is_freezing` is called `is_icy`. Code only, in full.

- name: edit_account
  kind: code_edit
  prompt: |-
    ```java
    public class SavingsAccount {
        private final String owner;
        private long cents;

        public SavingsAccount(String owner) {
            this.owner = owner;
        }

        public void deposit(long paidIn) {
            cents += paidIn;
        }

        public boolean withdraw(long wanted) {
            if (wanted > cents) {
                return false;
            }
            cents -= wanted;
            return true;
        }

        @Override
        public String toString() {
            return owner + " has " + cents / 100.0;
        }
    }
    ```

    Rename the field `owner` to `holder`. Print the entire class again, with no commentary.

- name: edit_checksum
  kind: code_edit
  prompt: |-
    ```c
    #include <stddef.h>
    #include <stdint.h>

    /* Adds up a packet's bytes, folding the carry back in. */
    uint16_t checksum(const uint8_t *packet, size_t length)
    {
        uint32_t total = 0;

        while (length > 1) {
            total += (packet[0] << 8) | packet[1];
            packet += 2;
            length -= 2;
        }
        if (length == 1)
            total += packet[0] << 8;
        while (total >> 16)
            total = (total & 0xffff) + (total >> 16);
        return (uint16_t)~total;
    }
    ```

    Rewrite it with the variable `total` named `sum`. Return just the full source.

- name: edit_basket
  kind: code_edit
  prompt: |-
    ```typescript
    export interface BasketLine {
      label: string;
      price: number;
      count: number;
    }

    const FREE_DELIVERY_FROM = 50;
    const DELIVERY_FEE = 4.95;

    export function subtotal(lines: BasketLine[]): number {
      return lines.reduce((acc, line) => acc + line.price * line.count, 0);
    }

    export function amountDue(lines: BasketLine[]): number {
      const goods = subtotal(lines);
      return goods >= FREE_DELIVERY_FROM ? goods : goods + DELIVERY_FEE;
    }
    ```

    Set the delivery fee to 5.50 and write out the whole module. Don't explain.

- name: edit_backup
  kind: code_edit
  prompt: |-
    ```bash
    #!/usr/bin/env bash
    set -euo pipefail

    source_dir="${1:?give a folder to back up}"
    vault="/var/backups/nightly"
    stamp="$(date +%Y%m%d)"
    archive="$vault/$(basename "$source_dir")-$stamp.tar.gz"

    mkdir -p "$vault"
    tar --create --gzip --file "$archive" "$source_dir"
    sha256sum "$archive" > "$archive.sha256"

    # Old archives would fill the disk.
    find "$vault" -type f -mtime +14 -delete
    echo "saved $archive"
    ```

    Rewrite the script with 30 in place of 14. Show every line of it and no other text.

- name: edit_library_schema
  kind: code_edit
  prompt: |-
    ```sql
    CREATE TABLE members (
        member_id SERIAL PRIMARY KEY,
        surname VARCHAR(80) NOT NULL,
        joined_on DATE DEFAULT CURRENT_DATE
    );

    CREATE TABLE loans (
        loan_id BIGSERIAL,
        member_id INTEGER REFERENCES members (member_id),
        barcode CHAR(13) NOT NULL,
        due_on DATE NOT NULL,
        returned_on DATE
    );

    CREATE INDEX loans_outstanding ON loans (due_on) WHERE returned_on IS NULL;
    ```

    Widen surname to 120 characters. Answer with the complete SQL alone.

- name: edit_playlist
  kind: code_edit
  prompt: |-
    ```ruby
    class Playlist
      include Enumerable

      Track = Struct.new(:artist, :title, :seconds)

      def initialize
        @tracks = []
      end

      def add(artist, title, seconds)
        @tracks << Track.new(artist, title, seconds)
        self
      end

      def each(&block)
        @tracks.each(&block)
      end

      def duration
        minutes, rest = sum(&:seconds).divmod(60)
        format("%d:%02d", minutes, rest)
      end

      def by(artist)
        select { |track| track.artist == artist }
      end
    end
    ```

    Rewrite this Ruby with `duration` changed to `running_time`. Send back only the code, all of it.

- name: edit_signup_form
  kind: code_edit
  prompt: |-
    ```html
    <form action="/newsletter" method="post" class="signup">
      <h2>Hear about new seeds first</h2>
      <label for="address">Your email</label>
      <input id="address" name="address" type="email" required>
      <fieldset>
        <legend>What do you grow?</legend>
        <label><input type="checkbox" name="herbs"> Herbs</label>
        <label><input type="checkbox" name="fruit"> Soft fruit</label>
      </fieldset>
      <p class="small">We write twice a month at most.</p>
      <button type="submit">Subscribe</button>
    </form>
    ```

    Make the button say "Join". Your response must be the full HTML, nothing more.

- name: edit_card_style
  kind: code_edit
  prompt: |-
    ```css
    .recipe-card {
      display: grid;
      grid-template-columns: 96px 1fr;
      gap: 12px;
      padding: 16px;
      border: 1px solid #d8d2c4;
      border-radius: 6px;
      background: ivory;
    }

    .recipe-card:hover {
      box-shadow: 0 2px 8px rgba(0, 0, 0, 0.15);
    }

    .recipe-card img {
      width: 100%;
      object-fit: cover;
    }

    @media (max-width: 480px) {
      .recipe-card {
        grid-template-columns: 1fr;
      }
    }
    ```

    Use white for the background. Write the stylesheet out from top to bottom, without remarks.

- name: edit_stopwatch
  kind: code_edit
  prompt: |-
    ```cpp
    #include <chrono>
    #include <vector>

    class Stopwatch {
    public:
        using Clock = std::chrono::steady_clock;

        void restart() {
            laps_.clear();
            mark_ = Clock::now();
        }

        double lap() {
            const auto now = Clock::now();
            const std::chrono::duration<double> elapsed = now - mark_;
            mark_ = now;
            laps_.push_back(elapsed.count());
            return laps_.back();
        }

    private:
        Clock::time_point mark_ = Clock::now();
        std::vector<double> laps_;
    };
    ```

    Rewrite the header, replacing `restart` with `reset`. I want the complete code and no prose.

- name: edit_password_rules
  kind: code_edit
  prompt: |-
    ```csharp
    using System.Collections.Generic;
    using System.Linq;

    public static class PassphraseRules
    {
        private const int MinimumLength = 10;

        public static IEnumerable<string> Complaints(string candidate)
        {
            if (candidate.Length < MinimumLength)
                yield return "It is too short.";
            if (!candidate.Any(char.IsDigit))
                yield return "Put in a digit.";
            if (candidate.Distinct().Count() < 5)
                yield return "Vary the characters more.";
        }

        public static bool Accepts(string candidate) => !Complaints(candidate).Any();
    }
    ```

    Raise MinimumLength to 14. Respond with the edited file in its entirety, code only.

- name: edit_slug
  kind: code_edit
  prompt: |-
    ```php
    <?php

    function slugify(string $headline, int $limit = 60): string
    {
        $slug = strtolower(trim($headline));
        $slug = preg_replace('/[^a-z0-9]+/', '-', $slug);
        return trim(substr($slug, 0, $limit), '-');
    }

    function uniqueSlug(string $headline, array $taken): string
    {
        $base = slugify($headline);
        $slug = $base;
        $suffix = 2;
        while (in_array($slug, $taken, true)) {
            $slug = $base . '-' . $suffix++;
        }
        return $slug;
    }
    ```

    Rewrite this with a limit of 80. Both functions, as PHP, and not a word besides.

- name: edit_parking
  kind: code_edit
  prompt: |-
    ```kotlin
    enum class Vehicle { BICYCLE, CAR, VAN }

    data class Stay(val plate: String, val vehicle: Vehicle, val minutes: Int)

    fun hourlyRate(vehicle: Vehicle): Int = when (vehicle) {
        Vehicle.BICYCLE -> 0
        Vehicle.CAR -> 3
        Vehicle.VAN -> 5
    }

    fun charge(stay: Stay): Int {
        if (stay.minutes <= 15) return 0
        val hours = (stay.minutes + 59) / 60
        return minOf(hours * hourlyRate(stay.vehicle), 24)
    }

    fun takings(stays: List<Stay>): Int = stays.sumOf(::charge)
    ```

    Update the rate for a van to 6. Just give me the full Kotlin file.

- name: edit_countdown
  kind: code_edit
  prompt: |-
    ```swift
    import SwiftUI

    struct TeaTimerView: View {
        @State private var remaining = 180
        let ticker = Timer.publish(every: 1, on: .main, in: .common).autoconnect()

        var body: some View {
            VStack(spacing: 20) {
                Text(remaining > 0 ? "Steeping" : "Ready to pour")
                    .font(.headline)
                Text("\(remaining) s")
                    .monospacedDigit()
                Button("Another cup") { remaining = 180 }
            }
            .onReceive(ticker) { _ in
                if remaining > 0 { remaining -= 1 }
            }
        }
    }
    ```

    Rewrite the view with "Brewing" instead of "Steeping". Include all the code and skip the explanation.

- name: edit_compose
  kind: code_edit
  prompt: |-
    ```yaml
    services:
      wiki:
        build: ./wiki
        restart: unless-stopped
        ports:
          - "3000:3000"
        environment:
          DATABASE_HOST: store
          UPLOAD_LIMIT_MB: 25
          LOG_LEVEL: info
        depends_on:
          store:
            condition: service_healthy
      store:
        image: postgres:16
        volumes:
          - pages:/var/lib/postgresql/data
        healthcheck:
          test: ["CMD", "pg_isready"]
          interval: 10s
          retries: 5

    volumes:
      pages: {}
    ```

    Switch LOG_LEVEL to debug. Output the resulting YAML whole, with nothing around it.

- name: edit_dockerfile
  kind: code_edit
  prompt: |-
    ```dockerfile
    FROM node:20-alpine AS assets
    WORKDIR /site
    COPY package.json package-lock.json ./
    RUN npm ci --no-audit
    COPY public ./public
    COPY src ./src
    RUN npm run build

    FROM nginx:stable-alpine
    LABEL description="The museum's visitor guide"
    COPY deploy/guide.conf /etc/nginx/conf.d/default.conf
    COPY --from=assets /site/dist /usr/share/nginx/html
    EXPOSE 8080
    STOPSIGNAL SIGQUIT
    CMD ["nginx", "-g", "daemon off;"]
    ```

    Rewrite this Dockerfile for node:22-alpine. Reply with its full contents only.

- name: edit_health_bar
  kind: code_edit
  prompt: |-
    ```lua
    local Hero = {}
    Hero.__index = Hero

    function Hero.spawn(x, y)
      return setmetatable({ x = x, y = y, health = 100, shield = 0 }, Hero)
    end

    function Hero:hurt(damage)
      local absorbed = math.min(self.shield, damage)
      self.shield = self.shield - absorbed
      self.health = math.max(0, self.health - damage + absorbed)
    end

    function Hero:walk(dx, dy, dt)
      self.x = self.x + dx * dt
      self.y = self.y + dy * dt
    end

    return Hero
    ```

    Change the starting shield to 25, then show the entire Lua module. No description.

- name: edit_rainfall
  kind: code_edit
  prompt: |-
    ```r
    library(dplyr)
    library(ggplot2)

    gauges <- read.csv("rainfall.csv", stringsAsFactors = FALSE)

    monthly <- gauges %>%
      filter(!is.na(millimetres)) %>%
      group_by(station, month) %>%
      summarise(wetness = mean(millimetres), .groups = "drop")

    chart <- ggplot(monthly, aes(month, wetness, colour = station)) +
      geom_line() +
      labs(title = "Rain through the year", y = "Millimetres a day") +
      theme_minimal()

    ggsave("rainfall.png", chart, width = 7, height = 4)
    ```

    Rewrite the R code using median rather than mean. Leave no line out, and add no text.

- name: edit_toggle
  kind: code_edit
  prompt: |-
    ```jsx
    import { useState } from "react";

    export default function Spoiler({ heading, children }) {
      const [revealed, setRevealed] = useState(false);

      return (
        <section className="spoiler">
          <header>
            <h3>{heading}</h3>
            <button aria-expanded={revealed} onClick={() => setRevealed(!revealed)}>
              {revealed ? "Hide the ending" : "Show the ending"}
            </button>
          </header>
          {revealed && <div className="spoiler-body">{children}</div>}
        </section>
      );
    }
    ```

    Replace h3 with h2. Return the component complete, as a single code block.

- name: edit_makefile
  kind: code_edit
  prompt: |-
    ```make
    CC = gcc
    CFLAGS = -Wall -Wextra -O2
    PREFIX ?= /usr/local
    OBJECTS = lexer.o parser.o eval.o main.o

    calc: $(OBJECTS)
    	$(CC) $(CFLAGS) -o $@ $^ -lm

    %.o: %.c calc.h
    	$(CC) $(CFLAGS) -c $<

    check: calc
    	./calc < cases.txt | diff - answers.txt

    install: calc
    	install -m 755 calc $(PREFIX)/bin

    clean:
    	rm -f calc $(OBJECTS)

    .PHONY: check install clean
    ```

    Rewrite the Makefile with clang as CC. Only the finished file, please, from its first line to its last.

- name: edit_bucket
  kind: code_edit
  prompt: |-
    ```hcl
    variable "team" {
      type    = string
      default = "mapping"
    }

    resource "aws_s3_bucket" "tiles" {
      bucket = "${var.team}-rendered-tiles"

      tags = {
        Owner   = var.team
        Purpose = "cache"
      }
    }

    resource "aws_s3_bucket_versioning" "tiles" {
      bucket = aws_s3_bucket.tiles.id

      versioning_configuration {
        status = "Suspended"
      }
    }

    output "tiles_arn" {
      value = aws_s3_bucket.tiles.arn
    }
    ```

    Change "Suspended" to "Enabled". Write back the whole configuration and stop there.

- name: edit_word_count
  kind: code_edit
  prompt: |-
    ```perl
    use strict;
    use warnings;

    my %seen;
    my %boring = map { $_ => 1 } qw(the and but with from);

    while (my $row = <STDIN>) {
        chomp $row;
        for my $word (split /\W+/, lc $row) {
            next if length($word) < 3 or $boring{$word};
            $seen{$word}++;
        }
    }

    my @ranked = sort { $seen{$b} <=> $seen{$a} or $a cmp $b } keys %seen;
    splice @ranked, 10 if @ranked > 10;
    printf "%-20s %d\n", $_, $seen{$_} for @ranked;
    ```

    Rewrite this program, renaming `ranked` to `top`. Nothing but the complete Perl.

- name: edit_shapes
  kind: code_edit
  prompt: |-
    ```haskell
    module Shapes (Shape (..), area, largest) where

    import Data.List (maximumBy)
    import Data.Ord (comparing)

    data Shape
      = Circle Double
      | Rectangle Double Double
      | Triangle Double Double
      deriving (Show)

    area :: Shape -> Double
    area (Circle radius) = pi * radius * radius
    area (Rectangle across down) = across * down
    area (Triangle base height) = base * height / 2

    largest :: [Shape] -> Maybe Shape
    largest [] = Nothing
    largest shapes = Just (maximumBy (comparing area) shapes)
    ```

    Rename `largest` to `biggest` everywhere. Give the full module as your only output.

- name: edit_votes
  kind: code_edit
  prompt: |-
    ```elixir
    defmodule Poll do
      use Agent

      def start_link(choices) do
        Agent.start_link(fn -> Map.new(choices, &{&1, 0}) end, name: __MODULE__)
      end

      def vote(choice) do
        Agent.update(__MODULE__, fn ballots ->
          Map.replace_lazy(ballots, choice, &(&1 + 1))
        end)
      end

      def leader do
        __MODULE__
        |> Agent.get(& &1)
        |> Enum.max_by(fn {_choice, votes} -> votes end)
        |> elem(0)
      end
    end
    ```

    Rewrite this so `leader` becomes `winner`. Type out all of the Elixir, without comment.

- name: edit_manifest
  kind: code_edit
  prompt: |-
    ```json
    {
      "name": "birdsong-quiz",
      "version": "2.3.1",
      "description": "Guess the bird from a short recording",
      "license": "MIT",
      "type": "module",
      "scripts": {
        "dev": "vite --open",
        "bundle": "vite build",
        "lint": "eslint quiz",
        "test": "vitest run"
      },
      "dependencies": {
        "howler": "^2.2.4",
        "preact": "^10.19.0"
      },
      "engines": {
        "node": ">=18"
      }
    }
    ```

    Bump the version to 2.4.0. Emit the entire JSON document, and only that.

- name: edit_bookmarks_api
  kind: code_edit
  prompt: |-
    ```python
    from flask import Flask, abort, jsonify, request

    app = Flask(__name__)
    bookmarks = []


    @app.get("/bookmarks")
    def list_bookmarks():
        tag = request.args.get("tag")
        return jsonify([b for b in bookmarks if tag is None or tag in b["tags"]])


    @app.post("/bookmarks")
    def save_bookmark():
        payload = request.get_json()
        if "link" not in payload:
            abort(400, "a bookmark needs a link")
        bookmarks.append({"link": payload["link"], "tags": payload.get("tags", [])})
        return jsonify(bookmarks[-1]), 201
    ```

    Use status 422 where it has 400. Provide the modified app in full, with no notes.

- name: edit_roman_test
  kind: code_edit
  prompt: |-
    ```go
    package roman

    import "testing"

    func TestNumeral(t *testing.T) {
    	cases := []struct {
    		year int
    		want string
    	}{
    		{4, "IV"},
    		{49, "XLIX"},
    		{1066, "MLXVI"},
    		{1999, "MCMXCIX"},
    	}
    	for _, c := range cases {
    		if got := Numeral(c.year); got != c.want {
    			t.Fatalf("Numeral(%d) = %s, want %s", c.year, got, c.want)
    		}
    	}
    }
    ```

    Rewrite the test with Errorf for Fatalf. I will paste your answer over the file, so send code alone.

- name: edit_blinker
  kind: code_edit
  prompt: |-
    ```verilog
    module blinker #(parameter HALF_PERIOD = 6000000) (
        input  wire clk,
        input  wire rst_n,
        output reg  led
    );
        reg [23:0] ticks;

        always @(posedge clk or negedge rst_n) begin
            if (!rst_n) begin
                ticks <= 24'd0;
                led   <= 1'b0;
            end else if (ticks == HALF_PERIOD - 1) begin
                ticks <= 24'd0;
                led   <= ~led;
            end else begin
                ticks <= ticks + 1'b1;
            end
        end
    endmodule
    ```

    Rename `led` to `lamp`. List the revised Verilog completely, and say nothing about it.

- name: edit_grades
  kind: code_edit
  prompt: |-
    ```scala
    case class Pupil(nickname: String, marks: Seq[Int]) {
      def average: Double =
        if (marks.isEmpty) 0.0 else marks.sum.toDouble / marks.size
    }

    object ReportCards {
      def band(pupil: Pupil): String = pupil.average match {
        case score if score >= 85 => "distinction"
        case score if score >= 65 => "merit"
        case score if score >= 40 => "pass"
        case _                    => "resit"
      }

      def byBand(form: Seq[Pupil]): Map[String, Seq[String]] =
        form.groupMap(band)(_.nickname)
    }
    ```

    Rewrite the Scala above with 45 as the pass mark. The whole thing, no discussion.
