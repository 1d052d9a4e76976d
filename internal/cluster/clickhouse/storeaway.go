package clickhouse

import (
	"context"
	"fmt"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/wait"
)

// When a store is down, a server retries a request for an hour or more. We ask for fewer tries, but 24.8 ignores that
// setting, and a user's profile may forbid it. So this file watches a long listing, and ends the listing if it does
// nothing but retry.

// storeRequests are a running query's requests to S3.
type storeRequests struct{ sent, failed int64 }

// onlyRetriesSince reports whether every request since the earlier count has failed, and at the slow pace of retries.
// Requests for keys that do not exist fail too, but those follow each other at once.
func (now storeRequests) onlyRetriesSince(earlier storeRequests) bool {
	const fewestRetries, mostRetries = 5, 20
	failed := now.failed - earlier.failed
	return !now.hasAnswerSince(earlier) && failed >= fewestRetries && failed <= mostRetries
}

// hasAnswerSince reports whether some request has succeeded since the earlier count. It allows for one request that has
// been sent and has not failed yet.
func (now storeRequests) hasAnswerSince(earlier storeRequests) bool {
	return (now.sent-earlier.sent)-(now.failed-earlier.failed) > 1
}

// untilStoreIsAway returns the context for one listing. If the store stops answering, the context is cancelled with an
// *Error.
func (r *Replica) untilStoreIsAway(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	queryID := uuid.NewString()
	go func() { cancel(r.awaitStoreAway(ctx, queryID)) }()
	return clickhouse.Context(ctx, clickhouse.WithQueryID(queryID)), func() { cancel(nil) }
}

func (r *Replica) awaitStoreAway(ctx context.Context, queryID string) error {
	const interval = 10 * time.Second
	var atLastAnswer storeRequests
	for wait.Sleep(ctx, interval) == nil {
		var now storeRequests
		err := r.one(ctx, "SELECT toInt64(ProfileEvents['S3ReadRequestsCount']), "+
			"toInt64(ProfileEvents['S3ReadRequestsErrors']) FROM system.processes WHERE query_id = "+
			ddl.String(queryID), &now.sent, &now.failed)
		switch {
		case err != nil: // the listing goes on unwatched until the next look
		case now.hasAnswerSince(atLastAnswer):
			atLastAnswer = now
		case now.onlyRetriesSince(atLastAnswer):
			return &Error{Address: r.Address, Code: codeS3, Message: fmt.Sprintf(
				"%d connections or requests to the storage have failed in a row", now.failed-atLastAnswer.failed)}
		}
	}
	return nil
}
