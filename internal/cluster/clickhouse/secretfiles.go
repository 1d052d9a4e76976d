package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/s3queue"
)

// A secret from one of the operator's files may not be the one that the table has now. So when the storage rejects
// such a secret, that says nothing of the table.

// secretFiles remembers which of the operator's files each secret was taken from.
type secretFiles struct {
	mu       sync.Mutex
	bySecret map[string]string
}

func (s *secretFiles) note(revealed *ddl.Create, file string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bySecret == nil {
		s.bySecret = map[string]string{}
	}
	for _, secret := range revealed.Secrets() {
		s.bySecret[secret] = file
	}
}

// of returns the file that one of the secrets came from, or "".
func (s *secretFiles) of(secrets []string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range secrets {
		if file := s.bySecret[secret]; file != "" {
			return file
		}
	}
	return ""
}

// DeniesAccess reports whether a storage's error is about credentials or rights.
func DeniesAccess(message string) bool {
	return slices.ContainsFunc([]string{
		"denied", "expired", "signature", "accesskey", "access key", "forbidden", "authenticat", "authoriz", "token",
		"code: 403",
	}, func(word string) bool { return strings.Contains(strings.ToLower(message), word) })
}

// RejectedSecretsFile returns the operator's file whose secret the storage has rejected, if that is what err says.
func RejectedSecretsFile(err error) string {
	if e, is := errors.AsType[*Error](err); is {
		return e.secretsFile
	}
	return ""
}

// TrySecretsFile notes an obstacle if a table is to be created with a secret from one of the operator's files, and the
// storage rejects that secret. Such a table would read nothing. If our user may not list the bucket, the check finds
// nothing.
func (r *Replica) TrySecretsFile(ctx context.Context, t *s3queue.Table, revealed *ddl.Create, format string) error {
	if r.secretFiles.of(revealed.Secrets()) == "" {
		return nil
	}
	err := r.PeekObjects(ctx, revealed, revealed.Listing(format), 1, func(bucket.Object) {})
	if file := RejectedSecretsFile(err); file != "" {
		t.Obstacles = append(t.Obstacles, s3queue.Obstacle{
			Cause: fmt.Sprintf("the new %s would be created with the secret in %s, and could read nothing (%v)",
				t.FullName(), file, err),
			Remedy: text.Plain("Put the table's present secret into that file"),
		})
	}
	return context.Cause(ctx)
}
