package sim

import (
	"encoding/csv"
	"os"
	"strconv"
	"time"
)

// A Trace is recorded traffic, in order of arrival.
type Trace struct {
	Name     string
	Arrivals []time.Duration // from the first
	Sizes    []Size
}

// ReadTrace is a first draft.
func ReadTrace(path string) (*Trace, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	rows, err := csv.NewReader(f).ReadAll()
	if err != nil {
		return nil, err
	}
	t := &Trace{Name: path}
	var first time.Time
	for i, row := range rows[1:] {
		at, _ := time.Parse(time.DateTime, row[0])
		if i == 0 {
			first = at
		}
		prompt, _ := strconv.Atoi(row[1])
		output, _ := strconv.Atoi(row[2])
		t.Arrivals, t.Sizes = append(t.Arrivals, at.Sub(first)), append(t.Sizes, Size{prompt, output})
	}
	return t, nil
}
