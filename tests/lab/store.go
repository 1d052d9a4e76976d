package lab

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// The credentials that lab tables carry. Tests look for SecretKey in output.
const (
	AccessKey = "labaccess"
	SecretKey = "lab-s3cr3t-key"
)

// Store is object storage that a queue can read.
type Store interface {
	// CreateBucket makes an empty bucket or container.
	CreateBucket(bucket string) error
	// Put writes or replaces an object.
	Put(bucket, key string, data []byte) error
	// Delete removes an object.
	Delete(bucket, key string) error
	// Engine is the ENGINE clause of a queue that reads glob as CSV.
	Engine(bucket, glob string) string
}

// S3 is a Store inside this process.
type S3 struct {
	backend *s3mem.Backend
	server  *httptest.Server
	clock   clock
	delay   atomic.Int64
	// ServersOnly denies the requests of any client but ClickHouse. OthersRequests counts those.
	ServersOnly    atomic.Bool
	OthersRequests atomic.Int64
	// Intercept, if set, sees each request first and returns true if it answered.
	Intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]

	mu       sync.Mutex
	byBucket map[string]func(http.ResponseWriter, *http.Request) bool
}

// InterceptBucket is Intercept for one bucket, which suits a store that tests share. nil ends it.
func (s *S3) InterceptBucket(bucket string, answer func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byBucket[bucket] = answer
}

func (s *S3) interceptOf(bucket string) func(http.ResponseWriter, *http.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byBucket[bucket]
}

// clock gives whole seconds. The store drops trailing zeros from a fraction, and
// the engine then cannot read the time.
type clock struct {
	// putting is held while an object is written, and fixed is then its time.
	putting sync.Mutex
	fixed   atomic.Pointer[time.Time]
}

func (c *clock) Now() time.Time {
	if fixed := c.fixed.Load(); fixed != nil {
		return fixed.UTC().Truncate(time.Second)
	}
	return time.Now().UTC().Truncate(time.Second)
}

func (*clock) Since(t time.Time) time.Duration { return time.Since(t) }

// StartS3 serves an empty store on loopback.
func StartS3() *S3 {
	s := &S3{byBucket: map[string]func(http.ResponseWriter, *http.Request) bool{}}
	s.backend = s3mem.New(s3mem.WithTimeSource(&s.clock))
	handler := gofakes3.New(s.backend).Server()
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Duration(s.delay.Load()))
		if strings.Contains(r.UserAgent(), "minio-go") {
			if s.OthersRequests.Add(1); s.ServersOnly.Load() {
				w.WriteHeader(http.StatusForbidden)
				return
			}
		}
		bucket, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		if answer := s.interceptOf(bucket); answer != nil && answer(w, r) {
			return
		}
		if intercept := s.Intercept.Load(); intercept == nil || !(*intercept)(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	return s
}

// SetDelay slows every request.
func (s *S3) SetDelay(d time.Duration) { s.delay.Store(int64(d)) }

// HoldListings keeps every listing waiting until release. held is closed once one waits.
func (s *S3) HoldListings() (held <-chan struct{}, release func()) {
	waiting, released := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(waiting) })
	hold := func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("list-type") {
			announce()
			<-released
		}
		return false
	}
	s.Intercept.Store(&hold)
	return waiting, sync.OnceFunc(func() { close(released) })
}

// URL is the store's address, without a bucket.
func (s *S3) URL() string { return s.server.URL }

// Close stops the server.
func (s *S3) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// CreateBucket implements Store.
func (s *S3) CreateBucket(bucket string) error { return s.backend.CreateBucket(bucket) }

// Put implements Store.
func (s *S3) Put(bucket, key string, data []byte) error {
	return s.PutAt(bucket, key, data, time.Now())
}

// PutAt gives an object an earlier time, as a multipart upload has.
func (s *S3) PutAt(bucket, key string, data []byte, modified time.Time) error {
	s.clock.putting.Lock()
	defer s.clock.putting.Unlock()
	s.clock.fixed.Store(&modified)
	defer s.clock.fixed.Store(nil)
	meta := map[string]string{"Last-Modified": modified.UTC().Format(http.TimeFormat)}
	_, err := s.backend.PutObject(bucket, key, meta, bytes.NewReader(data), int64(len(data)), nil)
	return err
}

// Delete implements Store.
func (s *S3) Delete(bucket, key string) error {
	_, err := s.backend.DeleteObject(bucket, key)
	return err
}

// Engine implements Store.
func (s *S3) Engine(bucket, glob string) string {
	return "S3Queue('" + s.server.URL + "/" + bucket + "/" + glob + "', '" + AccessKey + "', '" + SecretKey +
		"', 'CSV')"
}
