//! The routes that upload, list and delete skills.

use aide::{
    OperationInput,
    generate::GenContext,
    openapi::{MediaType, Operation, RequestBody, SchemaObject},
    operation::set_body,
};
use axum::{
    Json,
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequest, Path, Request, State},
};
use rondo_api::{Deleted, SkillList};
use rondo_app::{App, catalog::skills};
use rondo_core::{
    catalog::skills::{BUILT_IN, UploadedSkill},
    identity::access::{
        Denied,
        KeyScope::{Read, Write},
    },
    page::Listing,
};
use schemars::json_schema;

use crate::{
    error::{ApiError, ApiResult},
    extract::{Auth, Paging},
    routes::Routes,
    status::Created,
};

const LARGEST_ARCHIVE: usize = 10 << 20;

/// A skill's archive, which may be larger than other bodies.
struct Archive(Bytes);

#[rustfmt::skip]
pub(super) fn add_to(routes: &mut Routes) {
    routes.operation("GET /v1/skills", "list_skills", Read, "List the versions of skills", list);
    routes.operation("POST /v1/skills", "upload_skill", Write, "Upload a skill as a tgz archive", upload);
    routes.operation("DELETE /v1/skills/{name}", "delete_skill", Write, "Delete a skill", delete);
}

async fn list(State(app): State<App>, Auth(caller): Auth, Paging(page): Paging) -> ApiResult<Json<SkillList>> {
    let Listing { items, has_more } = skills::list(&app, &caller, &page).await?;
    let built_in = BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).collect();
    Ok(Json(SkillList { skills: items, has_more, built_in }))
}

async fn upload(
    State(app): State<App>,
    Auth(caller): Auth,
    Archive(archive): Archive,
) -> ApiResult<Created<UploadedSkill>> {
    Ok(Created(skills::upload(&app, &caller, archive).await?))
}

async fn delete(State(app): State<App>, Auth(caller): Auth, Path(name): Path<String>) -> ApiResult<Json<Deleted>> {
    skills::delete(&app, &caller, &name).await?;
    Ok(Json(Deleted { deleted: true }))
}

impl FromRequest<App> for Archive {
    type Rejection = ApiError;

    async fn from_request(mut request: Request, _: &App) -> ApiResult<Self> {
        DefaultBodyLimit::max(LARGEST_ARCHIVE).apply(&mut request);
        let bytes = Bytes::from_request(request, &()).await;
        Ok(Self(bytes.map_err(|_| Denied::TooLarge("the archive is over 10 MiB, or was cut short".into()))?))
    }
}

impl OperationInput for Archive {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let json_schema = json_schema!({"type": "string", "format": "binary"});
        let schema = Some(SchemaObject { json_schema, external_docs: None, example: None });
        let content = [("application/octet-stream".to_owned(), MediaType { schema, ..MediaType::default() })].into();
        set_body(context, operation, RequestBody { content, required: true, ..RequestBody::default() });
    }
}
