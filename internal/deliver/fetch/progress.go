package fetch

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// How often the sum of all downloads is shown.
const (
	terminalEvery = 200 * time.Millisecond
	logEvery      = 5 * time.Second
)

const clearLine = "\r\x1b[K"

// progress tells of each item as it ends, and of the whole in between.
type progress struct {
	w        io.Writer
	terminal bool
	began    time.Time
	stopping chan struct{}
	ticking  sync.WaitGroup
	received atomic.Int64

	mu           sync.Mutex
	items, ended int
	meters       []*meter
}

func startProgress(w io.Writer, terminal bool) *progress {
	p := &progress{w: w, terminal: terminal, began: time.Now(), stopping: make(chan struct{})}
	every := logEvery
	if terminal {
		every = terminalEvery
	}
	p.ticking.Go(func() {
		for ticks := time.Tick(every); ; {
			select {
			case <-p.stopping:
				return
			case <-ticks:
				p.summarize()
			}
		}
	})
	return p
}

func (p *progress) stop() {
	close(p.stopping)
	if p.ticking.Wait(); p.terminal {
		fmt.Fprint(p.w, clearLine)
	}
}

func (p *progress) summarize() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var have, total int64
	for _, m := range p.meters {
		n := m.have.Load()
		have, total = have+n, total+max(n, m.total.Load())
	}
	rate := float64(p.received.Load()) / time.Since(p.began).Seconds()
	line := fmt.Sprintf("%d of %d done; %s of the %s begun, at %s/s", min(p.ended, p.items), p.items, Size(have), Size(total), Size(int64(rate)))
	if p.terminal {
		fmt.Fprint(p.w, clearLine+line)
	} else {
		fmt.Fprintln(p.w, line)
	}
}

func (p *progress) say(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal {
		line = clearLine + line
	}
	fmt.Fprintln(p.w, line)
}

func (p *progress) expect(items int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.items += items
}

func (p *progress) finished(item Item) {
	p.mu.Lock()
	p.ended++
	p.mu.Unlock()
	if item.State != Present {
		p.say(strings.TrimSpace(fmt.Sprint(item.State, " ", item.Name, " ", item.Arch)))
	}
}

// meter counts one download.
type meter struct {
	have, total atomic.Int64
	received    *atomic.Int64
}

func (p *progress) meter() *meter {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := &meter{received: &p.received}
	p.meters = append(p.meters, m)
	return m
}

func (m *meter) begin(have, total int64) {
	m.have.Store(have)
	m.total.Store(total)
}

func (m *meter) Write(p []byte) (int, error) {
	m.have.Add(int64(len(p)))
	m.received.Add(int64(len(p)))
	return len(p), nil
}

// Size returns a number of bytes for people.
func Size(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }
