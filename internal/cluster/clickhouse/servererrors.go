package clickhouse

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

// ServerError is a row of system.errors. A server keeps only its last error of each kind, whichever table or query
// had it. An error that a queue retries without failing a file is recorded nowhere else.
type ServerError struct {
	Time time.Time
	// Name is the kind, such as TOO_MANY_PARTS.
	Name, Message string
}

// RecentErrors returns the server's errors of the last hour, newest first. It leaves out the errors of clients'
// queries, such as our own, if the release shows which those are.
func (r *Replica) RecentErrors(ctx context.Context) (all []ServerError, err error) {
	for _, ofTheServer := range []string{"(query_id = '' OR startsWith(query_id, 'BgSchPool'))", "1"} {
		err = r.each(ctx, `SELECT toInt64(toUnixTimestamp(last_error_time)) AS at, name,
				substringUTF8(splitByChar('\n', last_error_message)[1], 1, 2000)
			FROM system.errors WHERE NOT remote AND last_error_time >= now() - 3600 AND `+ofTheServer+`
			ORDER BY at DESC`, func(scan scanner) error {
			var e ServerError
			var at int64
			err := scan(&at, &e.Name, &e.Message)
			e.Time, e.Message = time.Unix(at, 0), ddl.MaskText(e.Message)
			if !quotesStatement.MatchString(e.Message) {
				all = append(all, e)
			}
			return err
		})
		if !Rejected(err) {
			break
		}
	}
	return all, ifKept(err)
}

var (
	// quotesStatement finds an error that quotes some client's SQL, which may hold a secret.
	quotesStatement = regexp.MustCompile(`(?i)syntax error|in scope |while processing|(s3|azure)(queue|\w*storage)?\(`)
	fromQueue       = regexp.MustCompile(`While executing \w+Queue|^Failed to check existence of key`)
)

// IsOfQueueStorage reports whether this is an error that an object store gave to some queue.
func (e ServerError) IsOfQueueStorage() bool {
	return (e.Name == "S3_ERROR" || e.Name == "AZURE_BLOB_STORAGE_ERROR") && fromQueue.MatchString(e.Message)
}

// ViewIn returns the view in which an INSERT met an error, as database.name, or "".
func ViewIn(message string) string {
	_, view, _ := strings.Cut(message, "while pushing to view ")
	view, _, _ = strings.Cut(view, " (")
	view, _, _ = strings.Cut(view, ": ")
	return strings.ReplaceAll(strings.TrimRight(view, ". "), "`", "")
}
