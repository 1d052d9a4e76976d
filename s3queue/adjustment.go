package s3queue

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// AdjustmentsNode has a child for each plan that has moved an ordered queue's watermarks, loaded files that lie under
// them, recovered a tree's progress, or made the tree forget keys. The child is written together with the watermarks,
// and is copied with the progress, so no such plan can run twice. Servers ignore the node.
const AdjustmentsNode = "adjustments"

// adjustmentVersion is the format version of an Adjustment.
const adjustmentVersion = 1

// Adjustment is the payload of a child of AdjustmentsNode.
type Adjustment struct {
	Version int       `json:"version"`
	Plan    string    `json:"plan"`
	Code    Code      `json:"code"`
	Time    time.Time `json:"time"`
	Moves   []Move    `json:"moves"`
	// Loaded is a set of hashes of keys under a watermark, whose rows a repair has seen in every target.
	Loaded []byte `json:"loaded,omitempty"`
	// Forgotten spans the keys outside the queue's glob whose records a clean-up or a rebuild has left out of an
	// unordered tree.
	Forgotten *KeyRange `json:"forgotten,omitempty"`
}

// KeyRange is the least and the greatest of some keys.
type KeyRange struct {
	First string `json:"first"`
	Last  string `json:"last"`
}

// AllKeys spans every key.
var AllKeys = KeyRange{Last: string(unicode.MaxRune)}

// MayHaveForgotten reports whether the queue may have read an object whose record this adjustment then removed.
func (a Adjustment) MayHaveForgotten(key string, written time.Time) bool {
	return a.Forgotten != nil && a.Forgotten.First <= key && key <= a.Forgotten.Last && !written.After(a.Time)
}

// Move is a change of one watermark. An empty key is no watermark.
type Move struct {
	Node string `json:"node"`
	From string `json:"from"`
	To   string `json:"to"`
}

// Bytes is the adjustment's payload.
func (a Adjustment) Bytes() []byte {
	a.Version = adjustmentVersion
	data, _ := json.Marshal(a)
	return data
}

// ParseAdjustment reads the payload of a child of AdjustmentsNode.
func ParseAdjustment(data []byte) (Adjustment, error) {
	var a Adjustment
	if err := json.Unmarshal(data, &a); err != nil || a.Version != adjustmentVersion {
		return a, fmt.Errorf("a node under %s is damaged or from a newer keepermig", AdjustmentsNode)
	}
	return a, nil
}

// Crosses reports whether the adjustment moved a watermark across a key. A skip moves it upwards, and a replay down.
func (a Adjustment) Crosses(node, key string) (crossed, upwards bool) {
	for _, m := range a.Moves {
		if m.Node == node && min(m.From, m.To) < key && key <= max(m.From, m.To) {
			return true, m.From < m.To
		}
	}
	return false, false
}

// skipperPrefix stands before a plan's id, in the field in which a server names the thread that read a file.
const skipperPrefix = "skipped by keepermig plan "

// SkippedPayload returns the payload for a file that a plan marks as read, although the queue has not read it.
func SkippedPayload(key, planID string, at time.Time) []byte {
	return payload(key, skipperPrefix+planID, "", at)
}

// ReadPayload returns the payload for a watermark that a plan sets, or for a file that a plan has found to be read.
func ReadPayload(key string, at time.Time) []byte { return payload(key, "", "", at) }

// FailedPayload returns the payload for a file that a plan has found to have failed.
func FailedPayload(key, exception string, at time.Time) []byte {
	return payload(key, "", exception, at)
}

func payload(key, processor, exception string, at time.Time) []byte {
	data, _ := json.Marshal(struct {
		Key       string `json:"file_path"`
		Exception string `json:"last_exception"`
		Timestamp int64  `json:"last_processed_timestamp"`
		Processor string `json:"processor_id"`
		// A server before 26.1 cannot read the payload without this key, and then reads no file at all.
		Processing string `json:"processing_id"`
		Retries    int64  `json:"retries"`
	}{Key: key, Exception: exception, Timestamp: at.Unix(), Processor: processor})
	return data
}

// skipperOf returns the id of the plan that skipped a file, or "". It takes processor_id as raw JSON, because an older
// server writes a number there.
func skipperOf(processor json.RawMessage) string {
	if planID, skipped := strings.CutPrefix(string(processor), `"`+skipperPrefix); skipped {
		return strings.TrimSuffix(planID, `"`)
	}
	return ""
}
