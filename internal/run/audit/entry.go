// Package audit keeps the journal: an append-only file of JSON lines, each
// synced, and each carrying the hash of the one before.
//
// It may import keeper and the base packages.
package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/keeper"
)

const version = 1

// Event is what a line records.
type Event string

// The events of a journal.
const (
	RunStarted  Event = "run-started"
	RunEnded    Event = "run-ended"
	StepStarted Event = "step-started"
	StepEnded   Event = "step-ended"
	// Statement is written before the statement is sent.
	Statement Event = "statement"
	// Record is something that a step found or did.
	Record Event = "record"
	// JobFinished is written for a job that leaves no trace on the cluster.
	JobFinished Event = "job-finished"
	// JobLeft says where a job stands after a phase.
	JobLeft Event = "job-left"
	// Outage says for how long a queue was stopped, once the run has seen it read again.
	Outage Event = "outage"
	// Verified is the result of verify --plan.
	Verified Event = "verified"
)

// OK is the Result of a step or run that succeeded.
const OK = "ok"

// Entry is one line.
type Entry struct {
	Version int       `json:"version"`
	Seq     int       `json:"seq"`
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Host    string    `json:"host"`
	// Plan is the plan's hash.
	Plan  string `json:"plan"`
	Event Event  `json:"event"`
	// Job counts from one; zero means the run as a whole.
	Job     int    `json:"job,omitempty"`
	Queue   string `json:"queue,omitempty"`
	Step    string `json:"step,omitempty"`
	Replica string `json:"replica,omitempty"`
	// Text is a statement with its secrets masked, or a description.
	Text   string         `json:"text,omitempty"`
	Nodes  *keeper.Digest `json:"nodes,omitempty"`
	Result string         `json:"result,omitempty"`
	// Stage is a job's, if it was seen, and Paused how long the run has had its queue stopped.
	Stage  string        `json:"stage,omitempty"`
	Paused time.Duration `json:"paused_ns,omitempty"`
	// Since is when an Outage began. Its length is in Paused.
	Since time.Time `json:"since,omitzero"`
	// Rollback says that a job's line is from a run of rollback, and Refused that its Result is a refusal.
	Rollback bool `json:"rollback,omitempty"`
	Refused  bool `json:"refused,omitempty"`
	// Torn is the hash of what a crash left of the lines before this one.
	Torn string `json:"torn,omitempty"`
	Prev string `json:"prev"`
	// Hash is the SHA-256 of the line's bytes before this key.
	Hash string `json:"hash,omitempty"`
}

const hashKey = `,"hash":"`

func sum(data []byte) string {
	hash := sha256.Sum256(data)
	return hex.EncodeToString(hash[:])
}

// encode returns the line, without its line feed, and its hash.
func (e Entry) encode() (line []byte, hash string) {
	e.Hash = ""
	line, _ = json.Marshal(e)
	line = line[:len(line)-1]
	hash = sum(line)
	return append(line, hashKey+hash+`"}`...), hash
}

var errNotJSON = errors.New("is not a whole entry")

func decode(line []byte) (Entry, error) {
	var e Entry
	if !json.Valid(line) {
		return e, errNotJSON
	}
	at := bytes.LastIndex(line, []byte(hashKey))
	if json.Unmarshal(line, &e) != nil || at < 0 || string(line[at:]) != hashKey+sum(line[:at])+`"}` {
		return e, errors.New("was edited: its hash does not match")
	}
	if e.Version != version {
		return e, fmt.Errorf("has format version %d and this keepermig reads %d", e.Version, version)
	}
	return e, nil
}
