package simulator

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/run/protocol"
)

var traces = flag.String("traces", "", "write a hash of each history's trace to this file, to compare two commits")

// trace is all that a history decides and says: each job as it was planned, each action with its effect, its SQL and
// the stage at which it was taken, and each message. Only one trace can be made at a time, since it seeds the plans'
// ids.
func trace(seed uint64) string {
	uuid.SetRand(rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, seed))))
	defer uuid.SetRand(nil)
	var out strings.Builder
	encoder, seen := json.NewEncoder(&out), map[string]bool{}
	record := func(a *protocol.Action, o *protocol.Observed) {
		if job := o.Job; !seen[job.PlanID+job.Source.Path] {
			seen[job.PlanID+job.Source.Path] = true
			fmt.Fprintln(&out, op.Decode(*job).Describe().Summary, job.ExpectedPause())
			_ = encoder.Encode([]any{job.Steps, job.Tables, job.Rule, job.Warnings, job.Evidence, job.Replication})
		}
		fmt.Fprintln(&out, o.Stage, o.MayBeStopped(), a.Shard, a.Step, a.Transition, a.Resumes, a.Why(), a.Warning,
			a.Evidence)
		_ = encoder.Encode(a.Effect)
	}
	history, chance := randomHistory(seed)
	story := newStory()
	err := history.play(Guards{Edit: record}, NewTally(), story, chance)
	return fmt.Sprintln(out.String(), story, err)
}

// With -traces, two commits whose files are equal have taken the same decisions in every history.
func TestTraceDependsOnlyOnTheSeed(t *testing.T) {
	for seed := range uint64(20) {
		if first := trace(seed); first != trace(seed) || first == trace(seed+1) {
			t.Errorf("seed %d does not decide its trace:\n%s", seed, first)
		}
	}
	if *traces == "" {
		return
	}
	var hashes []byte
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		hashes = fmt.Appendf(hashes, "%d %x\n", seed, sha256.Sum256([]byte(trace(seed))))
	}
	if err := os.WriteFile(*traces, hashes, 0o600); err != nil {
		t.Fatal(err)
	}
	if *histories == 1 {
		t.Log(trace(*firstSeed))
	}
}
