package s3queue

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"strings"
	"time"
)

// File is the payload of a processed or failed node, or of a watermark.
type File struct {
	Key       string    `json:"key"`
	Time      time.Time `json:"time"`
	Retries   int64     `json:"retries,omitempty"`
	Exception string    `json:"exception,omitempty"`
	// SkippedBy is the plan that marked the file as read, if one did.
	SkippedBy string `json:"skipped_by,omitempty"`
}

// ParseFile reads a file's payload.
func ParseFile(data []byte) (File, error) {
	var raw struct {
		Key       *string         `json:"file_path"`
		Exception string          `json:"last_exception"`
		Timestamp int64           `json:"last_processed_timestamp"`
		Retries   int64           `json:"retries"`
		Processor json.RawMessage `json:"processor_id"`
	}
	if err := json.Unmarshal(data, &raw); err != nil || raw.Key == nil {
		return File{}, errors.New("not a file's JSON")
	}
	const year9999 = 253402300799
	file := File{
		Key: *raw.Key, Time: time.Unix(min(max(raw.Timestamp, 0), year9999), 0).UTC(), Retries: raw.Retries,
		Exception: raw.Exception,
	}
	if len(raw.Processor) > len(skipperPrefix) {
		file.SkippedBy = skipperOf(raw.Processor)
	}
	return file, nil
}

// FileOf returns the file that a node tracks. The node must have a decimal name and a file's JSON, and the file's key
// must hash to that name, which is not so for a partition's watermark. keepermig treats no other node as per-file
// state.
func FileOf(name string, data []byte) (File, bool) {
	name = strings.TrimSuffix(name, RetriableSuffix)
	if !isDecimal(name) {
		return File{}, false
	}
	file, err := ParseFile(data)
	return file, err == nil && NodeName(file.Key) == name
}

// Reason is the first line of the exception, without its stack trace and without the file's own name, so that failures
// with the same cause compare equal.
func (f File) Reason() string {
	reason, _, _ := strings.Cut(f.Exception, "\n")
	for _, tail := range []string{", Stack trace", ": (in file/uri", ": While executing", " (version "} {
		reason, _, _ = strings.Cut(reason, tail)
	}
	if f.Key != "" {
		reason = strings.ReplaceAll(reason, f.Key, "FILE")
	}
	return strings.ToValidUTF8(reason[:min(len(reason), 200)], "")
}

// Claim is a claim on a file, or a bucket lock. It does not name the file.
type Claim struct {
	// Node is the path below the tree's root.
	Node  string    `json:"node"`
	Host  string    `json:"host"`
	Since time.Time `json:"since"`
	Bytes int       `json:"bytes"`
	// Ephemeral is set for an older server's claim, which disappears when that server's Keeper session ends.
	Ephemeral bool `json:"-"`
}

// OwnerSuffix ends the name of the node beside a claim, in which a server before 26.1 names the claim's host.
const OwnerSuffix = "_processing_id"

// NameOwners fills in the host of each claim that names none, from the OwnerSuffix node beside the claim.
func NameOwners(claims []Claim) {
	hosts := map[string]string{}
	for _, c := range claims {
		if claimed, isBeside := strings.CutSuffix(c.Node, OwnerSuffix); isBeside {
			hosts[path.Base(claimed)] = c.Host
		}
	}
	for i, c := range claims {
		claims[i].Host = cmp.Or(c.Host, hosts[path.Base(c.Node)])
	}
}

// Blocks reports whether the node keeps other servers from taking files. It is false for the OwnerSuffix node that a
// 25.x server leaves beside a claim.
func (c Claim) Blocks() bool { return !strings.HasSuffix(c.Node, OwnerSuffix) }

// MayBeAbandoned reports whether the claim could outlive its owner and hold up files.
func (c Claim) MayBeAbandoned() bool { return c.Blocks() && !c.Ephemeral }

// Owner names the claim's host in a message.
func (c Claim) Owner() string { return cmp.Or(c.Host, "an unknown host") }

// IsOf reports whether the claim belongs to the server with that host name. A claim holds the fully qualified name.
func (c Claim) IsOf(host string) bool { return c.Host == host || strings.HasPrefix(c.Host, host+".") }

// IsOnFile tells a claim on a file from a bucket lock.
func (c Claim) IsOnFile() bool { return c.Blocks() && !strings.HasPrefix(c.Node, BucketsNode+"/") }

// ParseClaim reads a claim. Its age is that of the node; an unreadable payload
// leaves the host empty.
func ParseClaim(rel string, data []byte, modified time.Time) Claim {
	var raw struct {
		Host string `json:"hostname"`
	}
	_ = json.Unmarshal(data, &raw)
	return Claim{Node: rel, Host: raw.Host, Since: modified.UTC(), Bytes: len(data)}
}
