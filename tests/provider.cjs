// An OpenID provider on loopback. A JSON file says who signs in, and what to spoil in their ID token.
const { generateKeyPairSync } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { createServer } = require("node:http");

const scene = () => JSON.parse(readFileSync(process.argv[2]));
const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const keys = { own: newKey(), foreign: newKey() };

const server = createServer().listen(0, "127.0.0.1", async () => {
  const { default: Provider } = await import(require.resolve("oidc-provider"));
  const jose = require("jose");
  // To a browser, `localhost` is another site than the dashboard's 127.0.0.1.
  const issuer = `http://localhost:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [
      {
        client_id: "trimtab",
        client_secret: "the-clients-secret",
        application_type: "native", // lets the dashboard have any port
        redirect_uris: ["http://127.0.0.1/sign-in/sso/callback"],
      },
    ],
    jwks: { keys: [{ ...keys.own.export({ format: "jwk" }), kid: "key" }] },
    cookies: { keys: ["cookies"] },
    pkce: { required: () => true },
    claims: { profile: ["preferred_username", "groups", "realm"] },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, accountId) => ({ accountId, claims: () => scene().person }),
    renderError: (context, error) => (context.body = error),
  });

  provider.use(async (context, next) => {
    if (context.path.startsWith("/interaction/")) {
      if (context.method === "GET") return (context.body = "<form method=post><button>Continue</button></form>");
      const { person, deny } = scene();
      const grant = new provider.Grant({ accountId: person.sub, clientId: "trimtab" });
      grant.addOIDCScope("openid profile");
      const agreed = { login: { accountId: person.sub }, consent: { grantId: await grant.save() } };
      const result = deny ? { error: "access_denied" } : agreed;
      return context.redirect(await provider.interactionResult(context.req, context.res, result));
    }
    await next();
    const { claims, key = "own" } = scene();
    if (context.body?.id_token && claims) {
      const payload = { ...jose.decodeJwt(context.body.id_token), ...claims };
      context.body.id_token = keys[key]
        ? await new jose.SignJWT(payload).setProtectedHeader({ alg: "RS256", kid: "key" }).sign(keys[key])
        : new jose.UnsecuredJWT(payload).encode();
    }
  });
  server.on("request", provider.callback());
  console.log(issuer);
});
