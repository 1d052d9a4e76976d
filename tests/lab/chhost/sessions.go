//go:build linux

package main

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"sync"
	"time"
)

// sessions are those of ClickHouse's HTTP interface, as far as their lifetime goes. They keep no settings.
type sessions struct {
	mu   sync.Mutex
	ends map[string]time.Time
}

// enter checks the session that a request names, if any. Its timeout runs from the call of leave.
func (s *sessions) enter(parameters url.Values) (leave func(), err error) {
	id := parameters.Get("session_id")
	seconds, err := strconv.Atoi(cmp.Or(parameters.Get("session_timeout"), "60"))
	if id == "" || err != nil {
		return func() {}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if parameters.Get("session_check") == "1" && !time.Now().Before(s.ends[id]) {
		return nil, fmt.Errorf("Code: 372. DB::Exception: Session %s not found", id) //nolint:staticcheck // as it says
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.ends == nil {
			s.ends = map[string]time.Time{}
		}
		s.ends[id] = time.Now().Add(time.Duration(seconds) * time.Second)
	}, nil
}
