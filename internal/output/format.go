// Package output prints the answers of package query: as tables for people, and as JSON and CSV for programs.
package output

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Zone is the zone in which times are printed. A program that changes it does so before it prints anything.
var Zone = time.UTC

// Format is a way to print rows.
type Format string

// The formats. JSON is one object that holds a list of the rows.
const (
	Table Format = "table"
	JSONL Format = "jsonl"
	CSV   Format = "csv"
	JSON  Format = "json"
)

// ParseFormat reads a format's name.
func ParseFormat(s string) (Format, error) {
	f := Format(strings.ToLower(s))
	switch f {
	case Table, JSONL, CSV, JSON:
		return f, nil
	}
	return "", fmt.Errorf("%q is not a format: use table, jsonl, csv or json", s)
}

// escape writes text that a user chose so that it stays text wherever the format is read.
func (f Format) escape(s string) string {
	switch f {
	case Table:
		quoted := strconv.Quote(s)
		if quoted != `"`+s+`"` {
			return quoted
		}
		return s
	case CSV:
		looksLikeFormula := strings.IndexAny(strings.TrimLeft(s, " "), "=+-@\t\r") == 0
		if looksLikeFormula {
			s = "'" + s // or a spreadsheet would run it
		}
		if strings.ContainsAny(s, ",;\"\r\n") {
			return `"` + strings.ReplaceAll(s, `"`, `""`) + `"`
		}
		return s
	}
	quoted, _ := json.Marshal(s) // a string always encodes
	return string(quoted)
}
