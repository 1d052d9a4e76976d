// Package progress tells the operator what is going on, on standard error: bars
// on a terminal, and a line now and then elsewhere.
//
// It may import only base packages.
package progress

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/keepermig/keepermig/internal/base/layout"
	"github.com/keepermig/keepermig/internal/base/text"
)

// Style is how a Log writes.
type Style int

// The styles of a Log.
const (
	Plain Style = iota
	Terminal
	JSON
)

const lineEvery = 5 * time.Second

// Log is safe for concurrent use. Writing to it never blocks.
type Log struct {
	mu    sync.Mutex
	out   *outbox
	style Style
	width int
	bar   *progressbar.ProgressBar
}

// New returns a log that writes to out, in lines of that width. A width of zero means no limit.
func New(out io.Writer, style Style, width int) *Log {
	return &Log{out: newOutbox(out), style: style, width: width}
}

// Flush waits until everything has been written, but gives up on a reader that has stopped reading. For a file or a
// pipe it gives up after a few seconds. On a terminal, where someone may have pressed Ctrl-S, it gives up only once ctx
// has ended.
func (l *Log) Flush(ctx context.Context) {
	l.out.flush(func(stuckFor time.Duration) bool {
		return (ctx.Err() != nil && stuckFor > time.Second) || (l.style != Terminal && stuckFor > 3*time.Second)
	})
}

// Infof reports progress.
func (l *Log) Infof(format string, args ...any) {
	l.write(slog.LevelInfo, text.Hintf(format, args...))
}

// Warnf reports something that the operator should not miss.
func (l *Log) Warnf(format string, args ...any) {
	l.write(slog.LevelWarn, text.Hintf(format, args...))
}

// Fail reports how the command ended. The message may have several lines.
func (l *Log) Fail(message text.Hint) { l.write(slog.LevelError, message) }

func (l *Log) write(level slog.Level, message text.Hint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bar != nil {
		_ = l.bar.Clear()
	}
	if l.style == JSON {
		slog.New(slog.NewJSONHandler(l.out, nil)).Log(context.Background(), level, message.Text)
		return
	}
	page, clock := layout.Page{Width: l.width}, time.Now().Format(time.TimeOnly)+" "
	switch level {
	case slog.LevelError:
		for line := range strings.SplitSeq(message.Text, "\n") {
			if line == "" {
				page.Blank()
			}
			page.Hint("", text.Hint{Text: line, Commands: message.Commands})
		}
	case slog.LevelWarn:
		page.Hint(clock, text.Hintf("warning: %s", message))
	default:
		page.Paragraph(clock, message.Text)
	}
	fmt.Fprint(l.out, page.String())
}

// barFigures is the number of columns that a bar's label and figures take. widestBar is the most columns that the bar
// itself gets.
const barFigures, widestBar = 70, 25

// Bar is BarOf for znodes.
func (l *Log) Bar(label string, total int64) (add func(znodes int), end func()) {
	return l.BarOf(label, "znodes", total)
}

// BarOf shows the count, the rate and the time left for work on about total things. unit is their name in the plural.
// add may be called from any goroutine. Only one bar is drawn at a time, and other work is reported in lines meanwhile.
func (l *Log) BarOf(label, unit string, total int64) (add func(things int), end func()) {
	start := time.Now()
	last, count := start, int64(0)
	var bar *progressbar.ProgressBar
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.style == Terminal && l.bar == nil && l.width > barFigures {
		bar = progressbar.NewOptions64(max(total, 1), progressbar.OptionSetWriter(l.out),
			progressbar.OptionSetDescription(label),
			progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString(unit),
			progressbar.OptionSetWidth(min(widestBar, l.width-barFigures)),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		l.bar = bar
	}
	add = func(things int) {
		l.mu.Lock()
		count += int64(things)
		done, due := count, bar == nil && time.Since(last) >= lineEvery
		if bar != nil {
			// A live tree can outgrow the total, and the bar must not end early.
			_ = bar.Set64(min(count, total-1))
		} else if due {
			last = time.Now()
		}
		l.mu.Unlock()
		if due {
			rate := float64(done) / time.Since(start).Seconds()
			left := time.Duration(float64(max(0, total-done)) / rate * float64(time.Second))
			l.Infof("%s: %s of %s %s, %s a second, %s left", label, text.Number(done),
				text.Number(max(total, done)), unit, text.Number(int64(rate)), text.Duration(left))
		}
	}
	return add, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if bar != nil && l.bar == bar {
			_ = bar.Clear()
			l.bar = nil
		}
	}
}
