package bucket

import (
	"context"
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// mostLookups is the most missing keys that are asked for by name, in addition to the greatest and the newest key.
const mostLookups = 8

// Census compares a listing with the keys that a queue tracks.
type Census struct {
	// Shown counts the tracked keys that the listing has.
	Tracked, Shown int

	missing          int
	greatest, newest s3queue.File
	some             []string
}

// Miss notes a tracked file that the listing lacks, although the listing would show it if its object still existed.
func (c *Census) Miss(file s3queue.File) {
	c.missing++
	if len(c.some) < mostLookups {
		c.some = append(c.some, file.Key)
	}
	if file.Key > c.greatest.Key {
		c.greatest = file
	}
	if !file.Time.Before(c.newest.Time) {
		c.newest = file
	}
}

// spotChecks returns the missing keys to ask for by name. They include the greatest key, which a listing loses if it
// ends early, and the newest key, which a listing loses if it lags.
func (c *Census) spotChecks() []string {
	if c.missing == 0 {
		return nil
	}
	keys := append([]string{c.greatest.Key, c.newest.Key}, c.some...)
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Omission looks for a tracked object that exists although the listing lacks it.
func (c *Census) Omission(ctx context.Context, source Source) (s3queue.Observation, error) {
	gone := 0
	for _, key := range c.spotChecks() {
		switch presence, err := source.LookUp(ctx, key); {
		case err != nil:
			return s3queue.Observation{}, err
		case presence == s3queue.Present:
			return s3queue.Seen(
				"Unless that object was uploaded again just now, check the object store; then run this again",
				"the bucket's listing is not whole: it lacks %s, which is there when asked for by name", key), nil
		case presence == s3queue.Absent:
			gone++
		}
	}
	tracked := text.Count(c.Tracked, "tracked key")
	switch {
	case gone > 0:
		return s3queue.RuledOut(
			"the bucket's listing shows %s of %s; of the rest, each that was also asked for by name is gone (%s)",
			text.Number(c.Shown), tracked, text.Number(gone)), nil
	case c.Shown > 0 || c.Tracked == 0:
		return s3queue.RuledOut("the bucket's listing shows %s of %s", text.Number(c.Shown), tracked), nil
	}
	return s3queue.Unseen("Run this again once the queue has read an object that is still in the bucket",
		"the bucket's listing shows none of %s, and none can be asked for by name, "+
			"so keepermig may not be listing the objects that the queue sees", tracked), nil
}
