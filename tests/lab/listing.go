package lab

import (
	"fmt"
	"net/http"
	"sort"
	"strings"
	"time"
)

// ServeListing answers for a bucket of so many objects, which exist only in its listing. key must rise with its
// argument. The store itself would be far too slow for a large bucket.
func ServeListing(objects int, key func(int) string) func(http.ResponseWriter, *http.Request) bool {
	const page = 1000
	return func(w http.ResponseWriter, r *http.Request) bool {
		query := r.URL.Query()
		if !query.Has("list-type") {
			return false
		}
		after, prefix := max(query.Get("continuation-token"), query.Get("start-after")), query.Get("prefix")
		from := sort.Search(objects, func(i int) bool { return key(i) > after && key(i) >= prefix })
		end := sort.Search(objects, func(i int) bool { return key(i) >= prefix && !strings.HasPrefix(key(i), prefix) })
		to := min(end, from+page)
		var b strings.Builder
		fmt.Fprintf(&b, `<?xml version="1.0"?><ListBucketResult><IsTruncated>%t</IsTruncated>`+
			`<NextContinuationToken>%s</NextContinuationToken>`, to < end, key(max(0, to-1)))
		for i := from; i < to; i++ {
			fmt.Fprintf(&b, `<Contents><Key>%s</Key><LastModified>2026-12-01T00:00:00.000Z</LastModified>`+
				`<ETag>"0"</ETag><Size>100</Size></Contents>`, key(i))
		}
		fmt.Fprint(w, b.String(), "</ListBucketResult>")
		return true
	}
}

// DatedKey names the i-th object of a bucket that has a folder for each day, and a thousand objects in each.
func DatedKey(i int) string {
	day := time.Date(2020, 1, 1+i/1000, 0, 0, 0, 0, time.UTC)
	return fmt.Sprintf("in/%s/events-%09d.csv", day.Format("2006/01/02"), i)
}
