package clickhouse

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
)

// Error codes of the server that keepermig acts on.
const (
	codeLogicalError     = 49
	CodeUnknownTable     = 60
	codeSyntax           = 62
	CodeUnknownSetting   = 115
	codeOtherColumns     = 122
	codeReadOnly         = 164
	codeDNS              = 198
	codeMemoryLimit      = 241
	codeMetadataMismatch = 342
	codeNoSession        = 372
	codeNoStatement      = 390
	codeFixedSetting     = 452
	codeAccessDenied     = 497
	codeS3               = 499
	codeAzure            = 500
	codeLoginFailed      = 516
)

// Error is a failure on one replica, as one line without secrets.
type Error struct {
	Address string
	// Code is the server's error code; zero means that it did not answer.
	Code    int
	Message string
	// Grant is the GRANT statement for which the server asked, if it did.
	Grant string
	// secretsFile is the operator's file with the secret that the storage has rejected, if that is what happened.
	secretsFile string
}

// Unwrap turns a missing grant into a refusal, whichever statement needed the grant.
func (e *Error) Unwrap() error {
	if e.Grant == "" {
		return nil
	}
	return fault.Refuse("Have an administrator run: "+e.Grant, "%s", e.Error())
}

func (e *Error) Error() string {
	if e.Code == 0 {
		return fmt.Sprintf("ClickHouse at %s: %s", e.Address, e.Message)
	}
	return fmt.Sprintf("ClickHouse at %s: code %d: %s", e.Address, e.Code, e.Message)
}

// Code returns the server's error code, or zero if err is not the server's answer.
func Code(err error) int {
	var e *Error
	if errors.As(err, &e) {
		return e.Code
	}
	return 0
}

// Rejected reports whether the server refused a statement, and would refuse it again. It is false for a passing fault,
// such as a time-out, a lost Keeper session or a lack of memory.
func Rejected(err error) bool {
	transient := []int{0, 159, 202, 209, 210, 225, 241, 242, 394, 999}
	return !slices.Contains(transient, Code(err)) ||
		(Code(err) != 0 && strings.Contains(err.Error(), "Not authenticated"))
}

var exceptionText = regexp.MustCompile(`(?s)Code: (\d+)\. (?:\w+::\w+: )?(.*)`)

func (r *Replica) wrap(err error, secrets []string) error {
	if err == nil {
		return nil
	}
	e := &Error{Address: r.Address, Message: err.Error()}
	var exception *clickhouse.Exception
	var network *net.OpError
	var request *url.Error
	switch match := exceptionText.FindStringSubmatch(e.Message); {
	case errors.As(err, &exception):
		e.Code, e.Message = int(exception.Code), exception.Message
	case match != nil:
		e.Code, _ = strconv.Atoi(match[1])
		e.Message = strings.TrimSuffix(match[2], `"`)
	case errors.As(err, &network):
		e.Message = network.Error()
	case errors.As(err, &request):
		e.Message = request.Err.Error()
	}
	// A syntax error can quote the statement from the middle of a secret, so replacing whole secrets would not make the
	// message safe.
	if e.Code == codeSyntax && len(secrets) > 0 {
		e.Message = "syntax error (its text is withheld, since the statement holds secrets)"
	}
	// The longest secret is replaced first, since one secret may contain another.
	secrets = slices.Concat(secrets, []string{r.options.Auth.Password})
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if secret != "" {
			e.Message = strings.ReplaceAll(e.Message, secret, ddl.Hidden)
		}
	}
	e.Message, _, _ = strings.Cut(e.Message, "\n")
	e.Message, _, _ = strings.Cut(e.Message, ", Stack trace")
	e.Message = strings.TrimSuffix(strings.ToValidUTF8(e.Message[:min(len(e.Message), 500)], ""), ".")
	if file := r.secretFiles.of(secrets); file != "" && FromStorage(e) && DeniesAccess(e.Message) {
		e.secretsFile = file
		e.Message = "the secret in " + file + ", given with --secrets-from, is rejected: " + e.Message
	}
	if e.Code == codeAccessDenied {
		e.Grant = r.grantAskedFor(e.Message)
	}
	return e
}

// deniedGrant returns the GRANT statement that would mend an error, or "".
func deniedGrant(err error) string {
	var e *Error
	if errors.As(err, &e) {
		return e.Grant
	}
	return ""
}

// ErrNoCluster means that a server's config lacks the cluster asked for.
var ErrNoCluster = errors.New("has no cluster")

// FromStorage reports whether a listing failed because the object store refused or did not answer.
func FromStorage(err error) bool {
	const poco, foreign = 1000, 1001
	return slices.Contains([]int{codeDNS, codeS3, codeAzure, poco, foreign}, Code(err))
}

// FromShard reports whether a query on a Distributed table has failed because a shard did not answer.
func FromShard(err error) bool {
	const cannotReadAllData, pastEnd, socketTimeout, network, allTriesFailed, allStale, noStructure = 33, 32, 209, 210,
		279,
		369, 519
	return slices.Contains([]int{cannotReadAllData, pastEnd, socketTimeout, network, allTriesFailed, allStale,
		noStructure},
		Code(err))
}

// Unreadable reports whether a query failed because of the objects' contents, and not because of our user's rights or
// the connection to the store.
func Unreadable(err error) bool {
	return Faults(err) && !slices.Contains([]int{codeDNS, codeS3, codeAzure}, Code(err))
}

// Faults reports whether the server rejected a statement for a reason other than our user's grants or profile.
func Faults(err error) bool {
	return Rejected(err) && !slices.Contains([]int{codeAccessDenied, codeReadOnly, codeFixedSetting}, Code(err))
}

// IsReadOnly reports whether a statement failed on readonly = 1.
func IsReadOnly(err error) bool { return Code(err) == codeReadOnly }

// IsLoginFailure reports whether the server has turned our user away.
func IsLoginFailure(err error) bool { return Code(err) == codeLoginFailed }
