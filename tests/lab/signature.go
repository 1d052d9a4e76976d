package lab

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

var authorization = regexp.MustCompile(`Credential=[^/]*/([^,]*), ?SignedHeaders=([^,]*), ?Signature=(\w*)`)

// HasWrongSignature reports whether an S3 request was not signed with SecretKey. The store itself takes any signature.
func HasWrongSignature(r *http.Request) bool {
	parts := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		return true
	}
	scope, names, signature := parts[1], parts[2], parts[3]
	request := r.Method + "\n" + r.URL.EscapedPath() + "\n" + strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20")
	headers := r.Header.Clone()
	headers.Set("Host", r.Host)
	for name := range strings.SplitSeq(names, ";") {
		request += "\n" + name + ":" + headers.Get(name)
	}
	request += "\n\n" + names + "\n" + headers.Get("X-Amz-Content-Sha256")
	signed := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", headers.Get("X-Amz-Date"), scope,
		sha256.Sum256([]byte(request)))
	sum := []byte("AWS4" + SecretKey)
	for _, message := range append(strings.Split(scope, "/"), signed) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(message))
		sum = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", sum) != signature
}
