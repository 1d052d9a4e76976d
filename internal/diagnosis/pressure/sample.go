// Package pressure tells whether a queue's lag is caused by Keeper. It collects
// the servers' counters, judges them, and advises. It only reads.
//
// It may import plan, s3queue, keeper and the base, cluster and diagnosis packages.
package pressure

import (
	"time"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/diagnosis/latency"
)

const (
	queueEvent = clickhouse.EventPrefix + "ObjectStorageQueue"

	listed            clickhouse.Metric = queueEvent + "ListedFiles"
	filtered          clickhouse.Metric = queueEvent + "FilteredFiles"
	read              clickhouse.Metric = queueEvent + "ReadFiles"
	processed         clickhouse.Metric = queueEvent + "ProcessedFiles"
	failed            clickhouse.Metric = queueEvent + "FailedFiles"
	polls             clickhouse.Metric = queueEvent + "InsertIterations"
	pullTime          clickhouse.Metric = queueEvent + "PullMicroseconds"
	claims            clickhouse.Metric = queueEvent + "TrySetProcessingRequests"
	claimsWon         clickhouse.Metric = queueEvent + "TrySetProcessingSucceeded"
	claimsLost        clickhouse.Metric = queueEvent + "TrySetProcessingFailed"
	batchClaimsLost   clickhouse.Metric = queueEvent + "FailedToBatchSetProcessing"
	commitRequests    clickhouse.Metric = queueEvent + "CommitRequests"
	commits           clickhouse.Metric = queueEvent + "SuccessfulCommits"
	commitsLost       clickhouse.Metric = queueEvent + "UnsuccessfulCommits"
	waitTime          clickhouse.Metric = clickhouse.EventPrefix + "ZooKeeperWaitMicroseconds"
	transactions      clickhouse.Metric = clickhouse.EventPrefix + "ZooKeeperTransactions"
	multis            clickhouse.Metric = clickhouse.EventPrefix + "ZooKeeperMulti"
	multiReads        clickhouse.Metric = clickhouse.EventPrefix + "ZooKeeperMultiRead"
	multiWrites       clickhouse.Metric = clickhouse.EventPrefix + "ZooKeeperMultiWrite"
	keeperCommits     clickhouse.Metric = clickhouse.EventPrefix + "KeeperCommits"
	keeperCommitsLost clickhouse.Metric = clickhouse.EventPrefix + "KeeperCommitsFailed"
	commitWaitTime    clickhouse.Metric = clickhouse.EventPrefix + "KeeperCommitWaitElapsedMicroseconds"
	processTime       clickhouse.Metric = clickhouse.EventPrefix + "KeeperProcessElapsedMicroseconds"
	totalTime         clickhouse.Metric = clickhouse.EventPrefix + "KeeperTotalElapsedMicroseconds"
	inFlight          clickhouse.Metric = clickhouse.GaugePrefix + "ZooKeeperRequest"
	outstanding       clickhouse.Metric = clickhouse.GaugePrefix + "KeeperOutstandingRequests"
)

// Metrics lists what is read of system.metric_log.
func Metrics() []clickhouse.Metric {
	return []clickhouse.Metric{
		listed, filtered, read, processed, failed, polls, pullTime, claims, claimsWon, claimsLost, batchClaimsLost,
		commitRequests, commits, commitsLost,
		waitTime, transactions, multis, multiReads, multiWrites, keeperCommits, keeperCommitsLost, commitWaitTime,
		processTime, totalTime, inFlight, outstanding,
	}
}

// sample holds the counters of one interval, over all replicas. For an event it holds the sum. For a gauge of requests
// it holds the share of the time in which there were any requests, on the replica where that share is highest. The
// gauge's mean is not used, because a single burst would dominate it.
type sample struct {
	start time.Time
	// seconds is the time for which each replica was observed, summed over the replicas.
	seconds  float64
	replicas int
	of       map[clickhouse.Metric]float64
	// saturated is set while a Keeper member has had requests waiting for too long.
	saturated bool
}

func (s *sample) merge(seconds float64, values map[clickhouse.Metric]float64) {
	s.seconds, s.replicas = s.seconds+seconds, s.replicas+1
	for m, value := range values {
		if isGauge(m) {
			s.of[m] = max(s.of[m], value)
		} else {
			s.of[m] += value
		}
	}
}

func isGauge(m clickhouse.Metric) bool {
	return m == inFlight || m == outstanding || m == clickhouse.LongestBatch
}

func ratio(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}

func (s sample) keeperWait() latency.Span {
	return latency.Span{
		Seconds: s.seconds, Requests: s.of[transactions], WaitMicros: s.of[waitTime],
		Listed: s.of[listed], Polls: max(s.of[polls], float64(s.replicas)),
	}
}

// latency is the mean wait for one Keeper request, in milliseconds.
func (s sample) latency() float64 { return s.keeperWait().Millis() }

// waitShare is the seconds spent waiting for Keeper in each second.
func (s sample) waitShare() float64 { return s.keeperWait().Share() }

func (s sample) filesPerSecond() float64 {
	return ratio(s.of[processed]*float64(s.replicas), s.seconds)
}

// offered counts listed files that had not been read yet. The server calls them
// filtered: they are the ones that pass its filter.
func (s sample) offered() float64 { return s.of[filtered] }

// countsListings is false on 24.8, whose counters therefore show no backlog.
func (s sample) countsListings() bool {
	_, counted := s.of[listed]
	return counted
}

func (s sample) settled() float64 { return s.of[processed] + s.of[failed] + s.of[claimsLost] }

func (s sample) worked() bool { return s.of[read]+s.of[processed]+s.of[failed]+s.of[claimsWon] > 0 }

// lostShare is the share of claims and commits that failed.
func (s sample) lostShare() float64 {
	return max(ratio(s.of[claimsLost], s.of[claims]), ratio(s.of[commitsLost], s.of[commits]+s.of[commitsLost]),
		ratio(s.of[keeperCommitsLost], s.of[keeperCommits]))
}

// sum adds samples up into one; its gauges are means.
func sum(samples []sample) sample {
	total := sample{of: map[clickhouse.Metric]float64{}}
	for _, s := range samples {
		total.seconds, total.replicas = total.seconds+s.seconds, max(total.replicas, s.replicas)
		for m, value := range s.of {
			if isGauge(m) {
				value /= float64(len(samples))
			}
			total.of[m] += value
		}
	}
	return total
}
