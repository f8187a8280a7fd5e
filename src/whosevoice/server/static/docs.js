// The OpenAPI docs, with the page's token already filled in.
import { token } from "./api.js";

const docs = SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#docs",
  validatorUrl: null,
  onComplete: () => token() && docs.preauthorizeApiKey("HTTPBearer", token()),
});
