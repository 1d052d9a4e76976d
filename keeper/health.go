package keeper

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// Health is what one member says of itself through "srvr" and, where allowed, "mntr".
type Health struct {
	Addr string
	// Err is set if the member did not answer; the rest is then zero.
	Err error
	// RoundTrip is how long "srvr" took.
	RoundTrip time.Duration
	// Mode is leader, follower or standalone.
	Mode        string
	Outstanding int
	Znodes      int64
	// DataBytes and FsyncMillis are zero where the member does not
	// report them. FsyncMillis is the mean since the member started.
	DataBytes   int64
	FsyncMillis float64
}

// Health asks one member, and gives up after a second or when ctx ends.
func (c Config) Health(ctx context.Context, m Member) Health {
	h, start := Health{Addr: m.Addr}, time.Now()
	srvr, err := c.fourLetters(ctx, m, "srvr", ":")
	if err == nil && srvr["Mode"] == "" {
		err = fmt.Errorf("%s is not serving, or does not allow srvr", m.Addr)
	}
	h.Err = err
	if err != nil {
		return h
	}
	h.RoundTrip, h.Mode = time.Since(start), srvr["Mode"]
	h.Outstanding, _ = strconv.Atoi(srvr["Outstanding"])
	h.Znodes, _ = strconv.ParseInt(srvr["Node count"], 10, 64)
	mntr, _ := c.fourLetters(ctx, m, "mntr", "\t")
	h.DataBytes, _ = strconv.ParseInt(mntr["zk_approximate_data_size"], 10, 64)
	h.FsyncMillis, _ = strconv.ParseFloat(mntr["zk_avg_fsynctime"], 64)
	return h
}

// outstanding returns the number of requests waiting on a member, or zero if the member does not say. It asks "srvr"
// and not "mntr", which costs a server far more.
func (c Config) outstanding(ctx context.Context, m Member) int {
	srvr, _ := c.fourLetters(ctx, m, "srvr", ":")
	count, _ := strconv.Atoi(srvr["Outstanding"])
	return count
}

// MemoryLimit returns a ClickHouse Keeper member's soft memory limit in bytes. It returns zero if the member has no
// limit or does not report one. ZooKeeper never reports one.
func (c Config) MemoryLimit(ctx context.Context, m Member) int64 {
	conf, _ := c.fourLetters(ctx, m, "conf", "=")
	limit, _ := strconv.ParseInt(conf["max_memory_usage_soft_limit"], 10, 64)
	return limit
}

func (c Config) fourLetters(ctx context.Context, m Member, word, separator string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := c.dialMember(ctx, m)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	if _, err := io.WriteString(conn, word); err != nil {
		return nil, err
	}
	reply, err := io.ReadAll(io.LimitReader(conn, 1<<20))
	if len(reply) == 0 && err != nil {
		return nil, err
	}
	fields := map[string]string{}
	for line := range strings.Lines(string(reply)) {
		if key, value, found := strings.Cut(line, separator); found {
			fields[key] = strings.TrimSpace(value)
		}
	}
	return fields, nil
}
