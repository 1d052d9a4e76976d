package pressure

import (
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/s3queue"
)

// Verdict answers whether Keeper is the cause.
type Verdict string

// The verdicts.
const (
	KeeperPressure Verdict = "keeper-pressure"
	NotKeeper      Verdict = "not-keeper"
	Healthy        Verdict = "healthy"
	NotEnoughData  Verdict = "not-enough-data"
)

// Diagnosis is the verdict and everything behind it.
type Diagnosis struct {
	Verdict Verdict   `json:"verdict"`
	Summary text.Hint `json:"summary"`
	// Lag is each queue as it is now, worst first.
	Lag []lag.Queue `json:"lag"`
	// StepSeconds is the length of each point of the series.
	StepSeconds int      `json:"step_seconds"`
	Series      []Point  `json:"series"`
	Windows     []Window `json:"lag_windows"`
	Signals     []Signal `json:"signals"`
	// Totals holds the sum of every event that was read.
	Totals     map[string]float64 `json:"totals"`
	Suspects   []Suspect          `json:"suspects"`
	Ensembles  []Ensemble         `json:"ensembles,omitempty"`
	Comparison *Comparison        `json:"comparison,omitempty"`
	Queues     []Load             `json:"queues"`
	Options    []Option           `json:"options"`
	// Missing names the tables, columns and servers that could not be read.
	Missing []string `json:"missing"`

	// Survey is the trees, as far as Keeper let them be read.
	Survey s3queue.Survey `json:"-"`
	// Cutovers holds the time of the cutover to each of the plan's new trees.
	Cutovers map[s3queue.Location]time.Time `json:"-"`
}

// Point is one step of the series.
type Point struct {
	Time           time.Time `json:"time"`
	FilesPerSecond float64   `json:"files_per_second"`
	// WaitMillis is the mean wait for one Keeper request.
	WaitMillis float64 `json:"keeper_wait_ms"`
	// InFlight is the share of the time in which a request was in flight.
	InFlight float64 `json:"in_flight_share"`
	Lagging  bool    `json:"lagging"`
}

// Figures sum up a span of time.
type Figures struct {
	FilesPerSecond float64 `json:"files_per_second"`
	WaitMillis     float64 `json:"keeper_wait_ms"`
	// WaitShare is the seconds that a replica spends waiting for Keeper in each second.
	WaitShare float64 `json:"keeper_wait_share"`
	InFlight  float64 `json:"in_flight_share"`
}

func figuresOf(s sample) Figures {
	return Figures{s.filesPerSecond(), s.latency(), s.waitShare(), max(s.of[inFlight], s.of[outstanding])}
}

// Window is a span in which the queues lagged.
type Window struct {
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Cause Verdict   `json:"cause"`
	Figures
}

// Signal is one of the signs of Keeper pressure.
type Signal struct {
	Name    string `json:"name"`
	Present bool   `json:"present"`
	// During is the signal's figure inside the lag windows, and Otherwise is its figure outside them.
	During    float64 `json:"during"`
	Otherwise float64 `json:"otherwise"`
	Detail    string  `json:"detail"`
}

// Ruling says whether a suspect was found to be a cause of lag.
type Ruling string

// What can become of a suspect.
const (
	RuledIn    Ruling = "ruled-in"
	RuledOut   Ruling = "ruled-out"
	NotChecked Ruling = "unknown"
)

// Suspect is a usual cause of lag other than Keeper.
type Suspect struct {
	Name   string `json:"name"`
	Ruling Ruling `json:"finding"`
	Detail string `json:"detail"`
}

// Ensemble is what a Keeper's members said of themselves while sampled.
type Ensemble struct {
	Name string `json:"name"`
	// Affected is "none", "one member", "some members" or "whole ensemble".
	Affected string   `json:"affected"`
	Members  []Member `json:"members"`
}

// Member is one Keeper server.
type Member struct {
	Address        string `json:"address"`
	Mode           string `json:"mode"`
	MaxOutstanding int    `json:"max_outstanding"`
	// BusySeconds is the longest time for which it had requests waiting, or was slow to answer.
	BusySeconds int     `json:"busy_seconds"`
	Saturated   bool    `json:"saturated"`
	FsyncMillis float64 `json:"fsync_ms,omitempty"`
	Error       string  `json:"error,omitempty"`
}

// Period is one side of a Comparison.
type Period struct {
	Verdict Verdict `json:"verdict"`
	Figures
}

// Comparison is the time before a cutover against the time after it.
type Comparison struct {
	Cutover   time.Time `json:"cutover"`
	Before    Period    `json:"before"`
	After     Period    `json:"after"`
	Recovered bool      `json:"recovered"`
}

// Load is what one queue asks of Keeper.
type Load struct {
	Queue string `json:"queue"`
	s3queue.Location
	Znodes int64 `json:"znodes"`
	// RequestsPerHour estimates the queue's Keeper requests at its present pace. PollingPerHour is the part of those
	// requests that only looks for new files.
	RequestsPerHour int64    `json:"requests_per_hour"`
	PollingPerHour  int64    `json:"polling_requests_per_hour"`
	Amplifiers      []string `json:"amplifiers"`

	polling *Option
}

// Option is one way to reduce the load on Keeper, with its drawback.
type Option struct {
	Name     string   `json:"name"`
	Action   string   `json:"action"`
	Price    string   `json:"price"`
	Commands []string `json:"commands"`
}
