package pki

import (
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Token is what a service-account token says of itself. Nothing in it is verified.
type Token struct {
	// KeyID is as Secrets.TokenKeyID returns it.
	KeyID string
	// The rest is empty unless the token is bound to a pod.
	Namespace, Pod, PodUID string
}

// ParseToken returns false for anything but a token that a key like Rekindle's has signed.
func ParseToken(text []byte) (Token, bool) {
	var claims struct {
		Kubernetes struct {
			Namespace string `json:"namespace"`
			Pod       struct {
				Name string `json:"name"`
				UID  string `json:"uid"`
			} `json:"pod"`
		} `json:"kubernetes.io"`
	}
	token, err := jwt.ParseSigned(string(text), []jose.SignatureAlgorithm{jose.RS256})
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil {
		return Token{}, false
	}
	bound := claims.Kubernetes
	return Token{KeyID: token.Headers[0].KeyID, Namespace: bound.Namespace, Pod: bound.Pod.Name, PodUID: bound.Pod.UID}, true
}
