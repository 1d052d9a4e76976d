package apply

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zone files

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
)

// Window is a daily span of wall-clock time. It may cross midnight.
type Window struct {
	// from and to are minutes after midnight.
	from, to int
	zone     *time.Location
}

var windowPattern = regexp.MustCompile(`^(\d{1,2}):([0-5]\d)\s*-\s*(\d{1,2}):([0-5]\d)[\s@,]*(.*)$`)

// ParseWindow reads "02:00-04:00", with an optional zone such as UTC,
// Europe/Berlin or +02:00 after a space. Without one it is local time.
func ParseWindow(text string) (*Window, error) {
	bad := fault.BadInput(`--window %q is not HH:MM-HH:MM with an optional zone, as in "23:30-02:00 Europe/Berlin"`,
		text)
	match := windowPattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return nil, bad
	}
	var fromHour, fromMinute, toHour, toMinute int
	_, err := fmt.Sscanf(strings.Join(match[1:5], " "), "%d %d %d %d", &fromHour, &fromMinute, &toHour, &toMinute)
	w := &Window{from: fromHour*60 + fromMinute, to: toHour*60 + toMinute, zone: time.Local}
	if err != nil || w.from >= 24*60 || w.to > 24*60 || w.from == w.to {
		return nil, bad
	}
	if zone := match[5]; zone != "" {
		if offset, err := time.Parse("Z07:00", strings.ToUpper(zone)); err == nil {
			_, seconds := offset.Zone()
			w.zone = time.FixedZone(zone, seconds)
		} else if strings.EqualFold(zone, "UTC") {
			w.zone = time.UTC
		} else if w.zone, err = time.LoadLocation(zone); err != nil {
			return nil, fault.BadInput(
				"--window names the zone %q, which is not known; write it as in Europe/Berlin, UTC or +02:00", zone)
		}
	}
	return w, nil
}

// Next returns the first moment, from now on, at which work of that length fits
// into the window, or false if it never does.
func (w *Window) Next(now time.Time, length time.Duration) (time.Time, bool) {
	year, month, today := now.In(w.zone).Date()
	for day := today - 1; day <= today+2; day++ {
		opens, closes := time.Date(year, month, day, 0, w.from, 0, 0, w.zone),
			time.Date(year, month, day, 0, w.to, 0, 0, w.zone)
		if w.to < w.from {
			closes = time.Date(year, month, day+1, 0, w.to, 0, 0, w.zone)
		}
		if now.After(opens) {
			opens = now
		}
		if !opens.Add(length).After(closes) {
			return opens, true
		}
	}
	return time.Time{}, false
}

// longestCutover is --max-pause, and the round trips with which a cutover that reaches that limit is undone.
func (e *Executor) longestCutover(job plan.Job) time.Duration {
	return e.MaxPause + time.Duration(job.RoundTripsInPause())*e.roundTrip/2
}

// isTooFar reports whether a cutover's round trips alone would use up --max-pause, so that it could only be undone.
func (e *Executor) isTooFar(job plan.Job) bool {
	return time.Duration(job.RoundTripsInPause())*e.roundTrip > e.MaxPause
}

func (e *Executor) mayCutOver(job plan.Job) bool {
	if e.isTooFar(job) {
		return false
	}
	if e.Window == nil {
		return true
	}
	now := e.Host.Now()
	next, fits := e.Window.Next(now, e.longestCutover(job))
	return fits && next.Equal(now)
}

// awaitWindow returns nil once the longest cutover would end inside the window.
func (e *Executor) awaitWindow(ctx context.Context, job plan.Job) error {
	if job.RoundTrip = e.roundTrip; e.isTooFar(job) {
		return fmt.Errorf("%w. The queue was not stopped: a request to the servers takes %s from here, so expect a "+
			"pause of %s. You can also run keepermig closer to the servers",
			errOverMaxPause, e.roundTrip.Round(time.Millisecond), text.Duration(job.ExpectedPause()))
	}
	for longest := e.longestCutover(job); !e.mayCutOver(job); {
		next, fits := e.Window.Next(e.Host.Now(), longest)
		if !fits {
			return early(fmt.Errorf("the window is shorter than --max-pause %s and the time to undo a cutover, "+
				"so no cutover is sure to end inside it; lower --max-pause", e.MaxPause))
		}
		opens := next.Format("2006-01-02 15:04 MST")
		if !e.Wait {
			return early(fmt.Errorf("the window is closed, or closes too soon for a cutover of up to %s. It next "+
				"opens at %s; run this again then, or add --wait", longest.Round(time.Second), opens))
		}
		e.Log.Infof("%s: waiting for the window, which opens at %s", job.Name(), opens)
		if err := e.Host.Sleep(ctx, next.Sub(e.Host.Now())); err != nil {
			return err
		}
	}
	return nil
}

// overMaxPause is an ErrMaxPause that was foreseen.
type overMaxPause struct{}

var errOverMaxPause error = overMaxPause{}

func (overMaxPause) Error() string {
	return "the cutover would take longer than --max-pause, so raise --max-pause"
}

func (overMaxPause) Is(target error) bool { return target == ErrMaxPause }
